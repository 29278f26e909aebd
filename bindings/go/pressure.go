package ocelli

import (
	"runtime"
	"sync"
)

// A pressure counts memory that the garbage collector cannot see, and starts a collection when
// that has grown by much. Otherwise pictures that are never closed would pile up behind a small heap.
type pressure struct {
	mutex sync.Mutex
	held  int64
	// The least that was held since the last collection.
	floor int64
}

const leastGrowth = 128 << 20

var pictureMemory pressure

// add is called before the new bytes have an owner, so it weighs only those that could be garbage.
func (p *pressure) add(bytes int64) {
	p.mutex.Lock()
	isDue := p.held-p.floor > max(leastGrowth, p.floor/2)
	if isDue {
		p.floor = p.held
	}
	p.held += bytes
	p.mutex.Unlock()
	if isDue {
		runtime.GC()
	}
}

func (p *pressure) remove(bytes int64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.held -= bytes
	p.floor = min(p.floor, p.held)
}
