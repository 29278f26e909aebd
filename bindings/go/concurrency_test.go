package ocelli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"testing"
	"time"

	"ocelli"
)

func together(n int, work func(int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Add(1)
		go func() {
			defer group.Done()
			work(i)
		}()
	}
	group.Wait()
}

// changeThread hands this goroutine's thread to one that ends while locked, which retires the thread.
func changeThread() {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(done)
	}()
	<-done
}

func TestGoroutinesThatChangeThreadsGetTheirOwnAnswersAndErrors(t *testing.T) {
	together(8, func(i int) {
		model, all := llama(), references(llamaFolder)
		if i%2 == 1 {
			model, all = vision(), references(visionFolder)
		}
		r, session := all[i/2%len(all)], newSession(t, model)
		for chunk, err := range session.Stream(t.Context(), r.messages(), twelve) {
			name := fmt.Sprintf("option_of_%d", i)
			_, own := model.Generate(t.Context(), question, ocelli.WithOption(name, 1))
			changeThread()
			fails(t, own, ocelli.ErrInvalidArgument, name)
			if chunk.Result != nil || err != nil {
				r.check(t, chunk.Result, err)
			}
		}
	})
}

func TestASharedSessionAnswersRightlyOrSaysBusy(t *testing.T) {
	session, all := newSession(t, llama()), references(llamaFolder)
	together(4, func(i int) {
		r := all[i%len(all)]
		for {
			if result, err := session.Generate(t.Context(), r.messages(), twelve); !errors.Is(err, ocelli.ErrBusy) {
				r.check(t, result, err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
}

// With one processor the others would run on the thread of the first, if it had none to itself.
func TestARequestInsideALoopWaitsUntilItsDeadlineOrThePlaceLapses(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	model := loadTiny(llamaFolder, ocelli.WithMaxConcurrentRequests(1))
	defer model.Close()
	for _, err := range model.Stream(t.Context(), question, twelve) {
		equal(t, err, nil)
		together(4, func(int) {
			// Well within the second after which the loop's place lapses.
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			equal(t, errorOf(model.Generate(ctx, question, ocelli.WithMaxNewTokens(1))), context.DeadlineExceeded)
		})
		referenceNamed(llamaFolder, "text").ask(t, model)
		break
	}
}

func TestCloseAmongCalls(t *testing.T) {
	r, model := referenceNamed(llamaFolder, "text"), loadTiny(llamaFolder)
	together(4, func(i int) {
		for round := 0; ; round++ {
			result, err := model.Generate(t.Context(), r.messages(), twelve)
			if errors.Is(err, ocelli.ErrClosed) {
				return
			}
			r.check(t, result, err)
			if round == 2 {
				equal(t, model.Close(), nil)
			}
		}
	})
}

func TestAnAnswerOutlivesAllThatItCameFrom(t *testing.T) {
	r, model := referenceNamed(visionFolder, "one_image"), loadTiny(visionFolder)
	session, messages := must(model.NewSession()), r.messages()
	var last ocelli.Chunk
	var err error
	for last, err = range session.Stream(t.Context(), messages, twelve) {
		for _, closer := range []io.Closer{model, session, messages[0].Parts[0].(*ocelli.Image)} {
			equal(t, closer.Close(), nil)
		}
		runtime.GC()
	}
	r.check(t, last.Result, err)

	for _, err := range []error{
		errorOf(model.Info()),
		errorOf(model.NewSession()),
		errorOf(model.Embed(t.Context(), question)),
		errorOf(model.CountTokens(t.Context(), question)),
		errorOf(session.Continue(t.Context(), question)),
		errorOf(vision().Generate(t.Context(), messages)),
		errorOf(new(ocelli.Model).Generate(t.Context(), question)),
	} {
		equal(t, err, ocelli.ErrClosed)
	}
}
