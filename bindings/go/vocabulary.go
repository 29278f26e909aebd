package ocelli

// #include <ocelli.h>
import "C"

import "bytes"

// A Vocabulary is a model's tokens and stop ids, for samplers that run beside an engine of your own.
// It keeps the constraints lately compiled for it, so share one. Any number of goroutines may.
type Vocabulary struct {
	handle *handle[*C.ocelli_vocabulary]
	size   int
}

// VocabularyFromTokenizerJSON takes the contents of a tokenizer.json. A constraint then holds for the
// text that this tokenizer decodes.
func VocabularyFromTokenizerJSON(tokenizer []byte, stopIDs []uint32) (*Vocabulary, error) {
	var made *C.ocelli_vocabulary
	err := check(C.ocelli_vocabulary_from_tokenizer_json(first[C.char](tokenizer), count(tokenizer),
		first[C.uint32_t](stopIDs), count(stopIDs), &made))
	if err != nil {
		return nil, err
	}
	return ownVocabulary(made)
}

// VocabularyFromTokens takes each token's bytes, by id. An empty one is a control token, which no
// constraint allows. A constraint then holds for the output's bytes, joined.
func VocabularyFromTokens(tokens [][]byte, stopIDs []uint32) (*Vocabulary, error) {
	lengths := make([]C.size_t, len(tokens))
	for id, token := range tokens {
		lengths[id] = count(token)
	}
	var made *C.ocelli_vocabulary
	err := check(C.ocelli_vocabulary_from_tokens(first[C.uint8_t](bytes.Join(tokens, nil)),
		first[C.size_t](lengths), count(lengths), first[C.uint32_t](stopIDs), count(stopIDs), &made))
	if err != nil {
		return nil, err
	}
	return ownVocabulary(made)
}

// Size returns one more than the highest id.
func (v *Vocabulary) Size() int { return v.size }

// Close frees the vocabulary. Its samplers go on.
func (v *Vocabulary) Close() error { return v.handle.close() }

func ownVocabulary(made *C.ocelli_vocabulary) (*Vocabulary, error) {
	var size C.size_t
	if err := check(C.ocelli_vocabulary_size(made, &size)); err != nil {
		C.ocelli_vocabulary_free(made)
		return nil, err
	}
	free := func(p *C.ocelli_vocabulary) { C.ocelli_vocabulary_free(p) }
	return &Vocabulary{own(made, free), int(size)}, nil
}
