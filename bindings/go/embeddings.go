package ocelli

// #include <ocelli.h>
import "C"

import "context"

// Embeddings are a prompt as the decoder reads it, for a caller with a decoder of its own. The
// arrays are row-major, with one row for each token.
type Embeddings struct {
	TokenIDs  []uint32
	Width     int       // The length of a row of Values.
	Values    []float32 // The text embeddings, with the pictures' features merged in.
	Axes      int       // The length of a row of Positions: 1, or 3 for time, row and column.
	Positions []int64   // Rotary positions. The answer goes on from the highest, on every axis.
}

// Embed encodes the pictures and embeds the prompt.
func (m *Model) Embed(ctx context.Context, messages []Message, options ...Option) (*Embeddings, error) {
	var made *C.ocelli_embeddings
	err := invoke(ctx, messages, options, func(list *C.ocelli_messages, o *C.ocelli_options) error {
		return m.handle.use(func(model *C.ocelli_model) error {
			return check(C.ocelli_model_embed(model, list, o, &made))
		})
	})
	if err != nil {
		return nil, err
	}
	defer C.ocelli_embeddings_free(made)
	view := C.ocelli_embeddings_view{size: C.sizeof_ocelli_embeddings_view}
	if err := check(C.ocelli_embeddings_read(made, &view)); err != nil {
		return nil, err
	}
	return &Embeddings{
		TokenIDs:  copied[uint32](view.token_ids, view.tokens),
		Width:     int(view.width),
		Values:    copied[float32](view.values, view.tokens*view.width),
		Axes:      int(view.axes),
		Positions: copied[int64](view.positions, view.tokens*view.axes),
	}, nil
}
