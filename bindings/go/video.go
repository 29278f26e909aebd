package ocelli

// #include <ocelli.h>
import "C"

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"
)

// A Video is a clip: frames with their times. A model takes some of them, by its family's rule. It
// is immutable, and any number of goroutines and messages may share it.
type Video struct {
	handle   *handle[*C.ocelli_video]
	seconds  []float64
	duration float64
	bytes    int64
}

// A Frame is a picture, and when a clip shows it.
type Frame struct {
	Image *Image
	Time  time.Duration
}

// VideoFromFrames takes at least one frame, whose times are not negative and do not decrease. The
// clip shares the pictures, so they may be closed at once.
func VideoFromFrames(frames ...Frame) (*Video, error) {
	images, seconds := make([]*C.ocelli_image, len(frames)), make([]float64, len(frames))
	var bytes int64
	for index, frame := range frames {
		if frame.Image == nil {
			return nil, errorf(ErrInvalidArgument, "frame %d has a nil *Image", index)
		}
		handle := frame.Image.handle
		if handle == nil || !handle.enter() {
			return nil, fmt.Errorf("frame %d: %w", index, ErrClosed)
		}
		defer handle.leave()
		images[index], seconds[index] = handle.pointer, inSeconds(frame.Time)
		bytes += 3 * int64(frame.Image.width) * int64(frame.Image.height)
	}
	var made *C.ocelli_video
	err := check(C.ocelli_video_from_frames(
		first[*C.ocelli_image](images), first[C.double](seconds), count(frames), &made))
	if err != nil {
		return nil, err
	}
	return ownVideo(made, bytes)
}

// OpenVideo reads a file now, and is otherwise as [VideoFromBytes].
func OpenVideo(path string) (*Video, error) {
	var made *C.ocelli_video
	if err := check(C.ocelli_video_open(chars(path), length(path), &made)); err != nil {
		return nil, err
	}
	var bytes int64
	if file, err := os.Stat(path); err == nil {
		bytes = file.Size()
	}
	return ownVideo(made, bytes)
}

// VideoFromBytes takes the contents of an animated GIF, WebP or PNG file, with the file's own timing.
// A still picture is a clip of one frame.
func VideoFromBytes(encoded []byte) (*Video, error) {
	var made *C.ocelli_video
	err := check(C.ocelli_video_from_bytes(first[C.uint8_t](encoded), count(encoded), &made))
	if err != nil {
		return nil, err
	}
	return ownVideo(made, int64(len(encoded)))
}

// FrameCount returns the number of frames.
func (v *Video) FrameCount() int { return len(v.seconds) }

// Times returns the time of each frame.
func (v *Video) Times() []time.Duration {
	times := make([]time.Duration, len(v.seconds))
	for index, seconds := range v.seconds {
		times[index] = fromSeconds(seconds)
	}
	return times
}

// Duration returns the time at which the clip ends. For frames, that is by default their last time
// plus the usual gap between them.
func (v *Video) Duration() time.Duration { return fromSeconds(v.duration) }

// WithDuration returns a clip of the same frames that ends at the given time.
func (v *Video) WithDuration(end time.Duration) (*Video, error) {
	var made *C.ocelli_video
	err := v.handle.use(func(video *C.ocelli_video) error {
		return check(C.ocelli_video_with_duration(video, v.unrounded(end), &made))
	})
	if err != nil {
		return nil, err
	}
	return ownVideo(made, v.bytes)
}

// Window returns the frames from start until before end, or nil if there are none. They keep their
// times, and either clip may be closed first.
func (v *Video) Window(start, end time.Duration) (*Video, error) {
	var made *C.ocelli_video
	err := v.handle.use(func(video *C.ocelli_video) error {
		return check(C.ocelli_video_window(video, v.unrounded(start), v.unrounded(end), &made))
	})
	if err != nil || made == nil {
		return nil, err
	}
	return ownVideo(made, v.bytes)
}

// Close frees the clip. Requests that have started, and sessions, keep what they need.
func (v *Video) Close() error {
	if v == nil {
		return nil
	}
	return v.handle.close()
}

func (v *Video) addTo(list *C.ocelli_messages) error {
	if v == nil {
		return errorf(ErrInvalidArgument, "a message has a nil *Video")
	}
	return v.handle.use(func(video *C.ocelli_video) error {
		return check(C.ocelli_messages_add_video(list, video))
	})
}

// unrounded lets one of [Video.Times] stand for its frame, whose time may lie between nanoseconds.
func (v *Video) unrounded(at time.Duration) C.double {
	if index, found := slices.BinarySearch(v.Times(), at); found {
		return C.double(v.seconds[index])
	}
	return C.double(inSeconds(at))
}

// inSeconds rounds once, where [time.Duration.Seconds] rounds twice.
func inSeconds(at time.Duration) float64 { return float64(at) / float64(time.Second) }

func fromSeconds(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// ownVideo takes an estimate of the bytes that the clip keeps alive.
func ownVideo(made *C.ocelli_video, bytes int64) (*Video, error) {
	var frames C.size_t
	var times *C.double
	var duration C.double
	err := check(C.ocelli_video_frame_count(made, &frames))
	if err == nil {
		err = check(C.ocelli_video_times(made, &times))
	}
	if err == nil {
		err = check(C.ocelli_video_duration(made, &duration))
	}
	if err != nil {
		C.ocelli_video_free(made)
		return nil, err
	}
	seconds := copied[float64](times, frames)
	pictureMemory.add(bytes)
	free := func(p *C.ocelli_video) {
		C.ocelli_video_free(p)
		pictureMemory.remove(bytes)
	}
	return &Video{own(made, free), seconds, float64(duration), bytes}, nil
}
