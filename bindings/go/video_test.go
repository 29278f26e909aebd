package ocelli_test

import (
	"fmt"
	"math"
	"os"
	"testing"
	"time"

	"ocelli"
)

const animation = checkout + "tests/fixtures/animations/wide.png"

// eachSecond has the frames that the model takes of the animation.
func eachSecond() (*ocelli.Video, error) {
	var frames []ocelli.Frame
	for second := range 7 {
		picture := must(ocelli.OpenImage(fmt.Sprintf("%stests/fixtures/frames/%d.png", checkout, second)))
		defer picture.Close()
		frames = append(frames, ocelli.Frame{Image: picture, Time: time.Duration(second) * time.Second})
	}
	return ocelli.VideoFromFrames(frames...)
}

func TestClipsAnswerAsInTransformers(t *testing.T) {
	model := loadTiny(checkout + "tests/fixtures/minicpmv")
	defer model.Close()
	expected := referenceNamed(checkout+"tests/fixtures/videos/minicpmv", "one_clip")
	for _, clip := range []*ocelli.Video{
		must(ocelli.OpenVideo(animation)), must(ocelli.VideoFromBytes(must(os.ReadFile(animation)))), must(eachSecond()),
	} {
		messages := []ocelli.Message{ocelli.User(clip, ocelli.Text("What happens?"))}
		result := must(model.Generate(t.Context(), messages, ocelli.WithMaxNewTokens(2), ocelli.WithLogprobs(0)))
		expected.check(t, result, nil)
		if got, want := result.Logprobs[0].Logprob, expected.Logprobs[0]; math.Abs(got-want) > 1e-4 {
			t.Errorf("got the log-probability %v, want %v", got, want)
		}
		clip.Close()
		fails(t, errorOf(model.Generate(t.Context(), messages)), ocelli.ErrClosed, "")
	}
}

func TestWindowsKeepTheirTimesAndOutliveTheirClip(t *testing.T) {
	whole := must(ocelli.OpenVideo(animation))
	equal(t, whole.FrameCount(), 28)
	equal(t, whole.Duration(), 7*time.Second)
	equal(t, must(whole.Window(7*time.Second, time.Hour)), nil)
	window := must(whole.Window(time.Second, 1500*time.Millisecond))
	whole.Close()
	longer := must(window.WithDuration(time.Minute))
	equal(t, longer.Times(), []time.Duration{time.Second, 1250 * time.Millisecond})
	equal(t, []time.Duration{window.Duration(), longer.Duration()}, []time.Duration{1500 * time.Millisecond, time.Minute})
}

func TestBadClipsAreRefused(t *testing.T) {
	frame := ocelli.Frame{Image: must(ocelli.OpenImage(animation))}
	fails(t, errorOf(ocelli.VideoFromFrames()), ocelli.ErrInvalidArgument, "no frames")
	fails(t, errorOf(ocelli.VideoFromFrames(frame, ocelli.Frame{})), ocelli.ErrInvalidArgument, "frame 1")
	fails(t, errorOf(ocelli.VideoFromFrames(ocelli.Frame{Image: frame.Image, Time: -1})), ocelli.ErrInvalidArgument, "time")
	fails(t, errorOf(ocelli.VideoFromBytes([]byte("a film"))), ocelli.ErrInvalidImage, "frames")
	var none *ocelli.Video
	fails(t, errorOf(llama().Generate(t.Context(), []ocelli.Message{ocelli.User(none)})), ocelli.ErrInvalidArgument, "nil")
	frame.Image.Close()
	fails(t, errorOf(ocelli.VideoFromFrames(frame)), ocelli.ErrClosed, "frame 0")
}
