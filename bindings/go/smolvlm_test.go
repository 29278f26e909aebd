package ocelli_test

import (
	"bytes"
	"context"
	"image/png"
	"os"
	"testing"
	"time"

	"ocelli"
)

func TestTheRealModel(t *testing.T) {
	model := must(ocelli.Load(t.Context(), "HuggingFaceTB/SmolVLM-256M-Instruct"))
	defer model.Close()
	session, small := newSession(t, model), ocelli.WithMaxImageTokens(64)
	picture := must(ocelli.NewImage(must(png.Decode(bytes.NewReader(must(os.ReadFile(checkout + "examples/receipt.png")))))))
	defer picture.Close()
	messages := []ocelli.Message{ocelli.User(picture, ocelli.Text("Read this receipt."))}

	t.Run("a deadline ends it before the first token", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		result, err := session.Generate(ctx, messages, small)
		equal(t, err, context.DeadlineExceeded)
		equal(t, result == nil || result.Text == "", true)
	})
	t.Run("it reads a receipt into a struct", func(t *testing.T) {
		receipt, _, err := ocelli.Extract[struct {
			Shop  string  `json:"shop"`
			Date  string  `json:"date"`
			Total float64 `json:"total"`
		}](t.Context(), session, messages, small, ocelli.WithMaxNewTokens(100))
		equal(t, err, nil)
		equal(t, receipt.Date, "2025-03-14")
		equal(t, receipt.Total, 13.8)
	})
	t.Run("it reads a receipt field by field", func(t *testing.T) {
		ctx := t.Context()
		type Receipt struct {
			Date  *time.Time `json:"date" format:"date"`
			Total float64    `json:"total"`
		}
		receipt, read, err := ocelli.ExtractFields[Receipt](ctx, model,
			[]ocelli.Message{ocelli.User(picture)}, ocelli.WithMaxImageTokens(64))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, receipt.Total, 13.8)
		equal(t, read.Fields["/total"].Confidence > 0, true)
	})
}
