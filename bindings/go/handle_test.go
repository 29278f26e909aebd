package ocelli

import (
	"runtime"
	"testing"
	"time"
)

func TestAHandleIsFreedOnceAfterItsLastUse(t *testing.T) {
	frees := 0
	h := own(1, func(int) { frees++ })
	err := h.use(func(int) error {
		h.close()
		if frees != 0 {
			t.Error("it was freed while in use")
		}
		return h.use(func(int) error { return nil })
	})
	if err != ErrClosed || frees != 1 {
		t.Errorf("%v, with %d frees", err, frees)
	}
	if h.close(); frees != 1 {
		t.Errorf("%d frees", frees)
	}
}

func TestTheCollectorFreesOnlyWhatWasNotClosed(t *testing.T) {
	freed := make(chan string, 3)
	free := func(name string) { freed <- name }
	own("closed", free).close()
	<-freed
	runtime.GC()
	own("dropped", free)
	runtime.GC()
	select {
	case name := <-freed:
		if name != "dropped" {
			t.Errorf("%s was freed again", name)
		}
	case <-time.After(time.Minute):
		t.Error("nothing was freed")
	}
}
