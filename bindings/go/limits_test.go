package ocelli_test

import (
	"testing"

	"ocelli"
)

func TestALimitCanBeMoved(t *testing.T) {
	const name = "graph_cache_bytes"
	equal(t, ocelli.SetLimit(name, must(ocelli.Limit(name))+1), nil)
	equal(t, must(ocelli.Limit(name)), 32<<30+1)
	fails(t, ocelli.SetLimit("pixels", 1), ocelli.ErrInvalidArgument, "image_pixels")
}
