package ocelli_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"ocelli"
)

func TestLoadingReportsProgressAndCanBeCancelled(t *testing.T) {
	// An empty cache makes the load write its graphs, but may also be where the engine was.
	engine := engineInUse(t)
	library := ocelli.WithLoadOption(engine.Backend+"_library", engine.Library)
	t.Setenv("OCELLI_CACHE", t.TempDir())

	ctx, cancel := context.WithCancel(t.Context())
	model, err := ocelli.Load(ctx, visionFolder, library, ocelli.WithProgress(func(ocelli.Progress) { cancel() }))
	equal(t, model, nil)
	equal(t, err, context.Canceled)

	var last ocelli.Progress
	ctx, cancel = context.WithCancel(t.Context())
	model = must(ocelli.Load(ctx, visionFolder, library, ocelli.WithPrecision("f32"),
		ocelli.WithProgress(func(progress ocelli.Progress) { last = progress })))
	defer model.Close()
	cancel()
	if last.Task != ocelli.TaskPrepare || last.Name == "" || last.Done != last.Total || last.Total == 0 {
		t.Errorf("the last report is %+v", last)
	}
	referenceNamed(visionFolder, "one_image").ask(t, model)
}

func TestAPanicInProgressReachesTheCaller(t *testing.T) {
	t.Setenv("OCELLI_CACHE", t.TempDir())
	defer func() { equal(t, recover(), "mine") }()
	t.Error(ocelli.Prepare(t.Context(), llamaFolder, t.TempDir(),
		ocelli.WithProgress(func(ocelli.Progress) { panic("mine") })))
}

func TestAPreparedFolderGivesTheSameAnswer(t *testing.T) {
	folder := t.TempDir() + "/préparé"
	equal(t, ocelli.Prepare(t.Context(), llamaFolder, folder, ocelli.WithPrecision("f32"), ocelli.WithProgress(nil)), nil)
	model := must(ocelli.Load(t.Context(), folder, ocelli.WithLayout("prepared")))
	defer model.Close()
	referenceNamed(llamaFolder, "text").ask(t, model)
}

type logWriter func(string)

func (w logWriter) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestTheLoggerGetsMessagesAtItsCurrentLevel(t *testing.T) {
	defer ocelli.SetLogger(nil)
	var level slog.LevelVar
	lines := make(chan string, 1000)
	logTo := func(w logWriter) {
		equal(t, ocelli.SetLogger(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: &level}))), nil)
	}
	loadingLogs := func() (found bool) {
		loadTiny(llamaFolder).Close()
		for len(lines) > 0 {
			line := <-lines
			found = found || strings.Contains(line, "level=INFO") && strings.Contains(line, "stage runs on")
		}
		return found
	}

	logTo(func(string) { panic("a test's handler, on purpose") })
	equal(t, loadingLogs(), false)
	level.Set(slog.LevelWarn)
	logTo(func(line string) { lines <- line })
	equal(t, loadingLogs(), false)
	level.Set(slog.LevelInfo)
	equal(t, loadingLogs(), true)
	equal(t, ocelli.SetLogger(nil), nil)
	equal(t, loadingLogs(), false)
}
