// Receipt turns a picture of a receipt into a Go value.
//
//	receipt MODEL PICTURE
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"ocelli"
)

type Receipt struct {
	Shop  string  `json:"shop" maxLength:"40"`
	Date  string  `json:"date" format:"date"`
	Total float64 `json:"total" minimum:"0"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: receipt MODEL PICTURE")
	}
	if err := read(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func read(ctx context.Context, name, path string) error {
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

	messages := []ocelli.Message{ocelli.User(picture, ocelli.Text("Read this receipt."))}
	receipt, _, err := ocelli.Extract[Receipt](ctx, model, messages,
		ocelli.WithMaxImageTokens(64), ocelli.WithMaxNewTokens(100))
	if err != nil {
		return err
	}
	fmt.Printf("%+v\n", receipt)
	return nil
}
