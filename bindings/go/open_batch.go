package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
	"sync"
)

// An OpenBatch is a batch that takes requests while it runs, and streams their text. A request joins
// the others as soon as there is room. Calls from several goroutines take turns.
type OpenBatch struct {
	handle *handle[*C.ocelli_batch]
	// turn is held for each call into the batch, which has to have it to itself.
	turn sync.Mutex
	// pending maps the index of each request that has not ended to its *call.
	pending sync.Map
}

// A BatchChunk is one step of one request. Each request's last chunk is as that of [Model.Stream].
type BatchChunk struct {
	Index int // What [OpenBatch.Add] returned, or -1 with an error of the whole batch.
	Chunk
}

// OpenBatch makes an empty batch. The session is busy until that is closed.
func (s *Session) OpenBatch() (*OpenBatch, error) {
	var batch *C.ocelli_batch
	err := s.handle.use(func(session *C.ocelli_session) error {
		return check(C.ocelli_batch_new(session, &batch))
	})
	if err != nil {
		return nil, err
	}
	return &OpenBatch{handle: own(batch, func(p *C.ocelli_batch) { C.ocelli_batch_free(p) })}, nil
}

// Add checks a request and returns its index. They count from 0. The context ends this request alone.
// It may be called from inside a loop over [OpenBatch.Stream].
func (b *OpenBatch) Add(ctx context.Context, messages []Message, options ...Option) (int, error) {
	c, err := beginCall(ctx)
	if err != nil {
		return -1, err
	}
	var index C.size_t
	err = c.invoke(messages, settingsOf(options), func(list *C.ocelli_messages, o *C.ocelli_options) error {
		return b.use(func(batch *C.ocelli_batch) error {
			err := check(C.ocelli_batch_add(batch, list, o, &index))
			if err == nil {
				b.pending.Store(int(index), c)
			}
			return err
		})
	})
	if err != nil {
		c.end()
		return -1, err
	}
	return int(index), nil
}

// KeepPrefixes keeps the KV cache of up to this many ended requests, for later ones that begin as they
// do. They take at most a quarter of [WithKVCacheBytes]. It needs ocelli's own attention kernel;
// elsewhere, and by default, only the last request's is kept.
func (b *OpenBatch) KeepPrefixes(requests int) error {
	if requests < 0 {
		return errorf(ErrInvalidArgument, "a batch cannot keep %d prefixes", requests)
	}
	return b.use(func(batch *C.ocelli_batch) error {
		return check(C.ocelli_batch_keep_prefixes(batch, C.size_t(requests)))
	})
}

// Stream runs the requests until none is left, and yields their pieces as they come. One that fails
// has its error in its last chunk, and does not stop the others. Leaving the loop only pauses them, and
// another loop goes on from there.
func (b *OpenBatch) Stream() iter.Seq2[BatchChunk, error] {
	return func(yield func(BatchChunk, error) bool) {
		worker := startThread()
		defer worker.stop()
		for {
			var chunk *BatchChunk
			err := b.use(func(batch *C.ocelli_batch) error {
				return worker.run(func() (err error) {
					chunk, err = b.next(batch)
					return err
				})
			})
			if chunk == nil && err != nil {
				yield(BatchChunk{Index: -1}, err)
			}
			if chunk == nil || !yield(*chunk, err) {
				return
			}
		}
	}
}

// Close ends the requests that are left, and frees the session.
func (b *OpenBatch) Close() error {
	err := b.handle.close()
	// A step that is under way holds the turn until this has ended it.
	b.eachPending((*call).trigger)
	b.turn.Lock()
	defer b.turn.Unlock()
	b.eachPending((*call).end)
	b.pending.Clear()
	return err
}

func (b *OpenBatch) use(work func(*C.ocelli_batch) error) error {
	b.turn.Lock()
	defer b.turn.Unlock()
	return b.handle.use(work)
}

func (b *OpenBatch) eachPending(visit func(*call)) {
	for _, c := range b.pending.Range {
		visit(c.(*call))
	}
}

// next gives no chunk if no request is left, or with an error of the whole batch.
func (b *OpenBatch) next(batch *C.ocelli_batch) (*BatchChunk, error) {
	var index, n C.size_t
	var piece *C.char
	var generation *C.ocelli_generation
	b.eachPending((*call).poll)
	if err := check(C.ocelli_batch_next_piece(batch, &index, &piece, &n, &generation)); err != nil {
		return nil, err
	}
	if piece != nil {
		return &BatchChunk{int(index), Chunk{Text: copiedText(piece, n)}}, nil
	}
	if generation == nil {
		return nil, nil
	}
	defer C.ocelli_generation_free(generation)
	entry, _ := b.pending.LoadAndDelete(int(index))
	c := entry.(*call)
	defer c.end()
	result, err := c.conclude(generation, check(C.ocelli_generation_next(generation, &piece, nil)))
	if err == errCancelled {
		// Its own context has not ended.
		err = ErrClosed
	}
	return &BatchChunk{int(index), Chunk{Result: result}}, err
}
