// Ask streams a model's answer to a question about a picture. Ctrl-C ends it.
//
//	ask MODEL PICTURE QUESTION
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"ocelli"
)

var (
	imageTokens = flag.Int("max-image-tokens", 64, "the most tokens that the picture may cost")
	newTokens   = flag.Int("max-new-tokens", 256, "the most tokens in the answer")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() != 3 {
		log.Fatal("usage: ask [flags] MODEL PICTURE QUESTION")
	}
	if err := ask(flag.Arg(0), flag.Arg(1), flag.Arg(2)); err != nil {
		log.Fatal(err)
	}
}

func ask(name, path, question string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	model, err := ocelli.Load(ctx, name)
	if err != nil {
		return err
	}
	defer model.Close()
	picture, err := ocelli.OpenImage(path)
	if err != nil {
		return err
	}
	defer picture.Close()

	messages := []ocelli.Message{ocelli.User(picture, ocelli.Text(question))}
	limits := []ocelli.Option{ocelli.WithMaxImageTokens(*imageTokens), ocelli.WithMaxNewTokens(*newTokens)}
	for chunk, err := range model.Stream(ctx, messages, limits...) {
		if err != nil {
			return err
		}
		fmt.Print(chunk.Text)
	}
	return nil
}
