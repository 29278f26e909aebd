package ocelli_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"ocelli"
)

func ExampleLoad() {
	ctx := context.Background()
	if err := ocelli.SetLogger(slog.Default()); err != nil {
		log.Fatal(err)
	}
	model, err := ocelli.Load(ctx, "HuggingFaceTB/SmolVLM-256M-Instruct",
		ocelli.WithPrecision("int4"),
		ocelli.WithProgress(func(p ocelli.Progress) { log.Printf("%s: %d of %d", p.Name, p.Done, p.Total) }))
	if errors.Is(err, ocelli.ErrEngineNotFound) {
		log.Fatal("run `ocelli setup` first")
	} else if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
}

func ExampleSession_Batch() {
	ctx := context.Background()
	session, err := llama().NewSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	requests := []ocelli.Request{
		{Messages: say("Is it so?"), Options: []ocelli.Option{ocelli.WithChoice("yes")}},
		{Messages: say("Is it not?"), Options: []ocelli.Option{ocelli.WithChoice("no")}},
	}
	for item, err := range session.Batch(ctx, requests) {
		if err != nil {
			log.Printf("request %d: %v", item.Index, err)
			continue
		}
		fmt.Println(item.Index, item.Result.Text)
	}
	// Unordered output:
	// 0 yes
	// 1 no
}

func ExampleSampler() {
	tokens := [][]byte{nil, []byte("y"), []byte("es"), []byte("no")}
	vocabulary, err := ocelli.VocabularyFromTokens(tokens, []uint32{0})
	if err != nil {
		log.Fatal(err)
	}
	defer vocabulary.Close()
	sampler, err := vocabulary.NewSampler(context.Background(), nil, ocelli.WithChoice("yes", "no"))
	if err != nil {
		log.Fatal(err)
	}
	defer sampler.Close()

	for state := ocelli.OutputPartial; state != ocelli.OutputComplete; {
		logits := []float32{4, 2, 3, 1} // Your engine's.
		id, err := sampler.Sample(logits)
		if err == nil {
			err = sampler.Accept(id)
		}
		if err == nil {
			state, err = sampler.State()
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s", tokens[id])
	}
	// Output: yes
}
