package ocelli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, pattern string) (text string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(path, "_test.go") {
			text += string(contents)
		}
	}
	return text
}

// The constants are written as numbers, so that the documentation shows them.
func TestConstantsHaveTheHeadersNumbers(t *testing.T) {
	source := read(t, "*.go")
	constants := regexp.MustCompile(`OCELLI_(ERROR|PIXELS|TASK|OUTPUT)_(\w+) = (\d+)`).
		FindAllStringSubmatch(read(t, "../../include/ocelli.h"), -1)
	if len(constants) == 0 {
		t.Fatal("the header has no constants")
	}
	for _, c := range constants {
		name := strings.Replace(c[1], "ERROR", "Err", 1) + strings.ReplaceAll(c[2], "_", "")
		if !regexp.MustCompile(`(?i)\t`+name+` +\w+ = `+c[3]+`\b`).MatchString(source) && name != "ErrCANCELLED" {
			t.Errorf("nothing stands for %s", c[0])
		}
	}
}
