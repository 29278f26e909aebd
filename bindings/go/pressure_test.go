package ocelli

import (
	"runtime/debug"
	"testing"
)

func TestPicturesThatAreNeverClosedDoNotPileUp(t *testing.T) {
	// Only the pictures' own weight can start a collection now.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const side, frames = 2048, 64
	pixels := make([]byte, side*side)
	for range frames {
		if _, err := ImageFromPixels(PixelsGrey, side, side, pixels, side); err != nil {
			t.Fatal(err)
		}
	}
	pictureMemory.mutex.Lock()
	defer pictureMemory.mutex.Unlock()
	if made := int64(3 * side * side * frames); pictureMemory.held > made/2 {
		t.Errorf("%d of %d bytes are still held", pictureMemory.held, made)
	}
}
