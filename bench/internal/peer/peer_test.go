package peer

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slate/slate/internal/testenv"
)

func TestSidesTakeTurnsAndTheMedianIsJudged(t *testing.T) {
	var turns []string
	side := func(name string, each time.Duration) Timer {
		return func(repeats int) (time.Duration, error) {
			if repeats == 5 {
				turns = append(turns, name)
			}
			return each * time.Duration(repeats), nil
		}
	}
	result, err := Compare(side("ours", 10*time.Millisecond), side("theirs", 20*time.Millisecond), Plan{Rounds: 3})
	if want := []string{"ours", "theirs", "theirs", "ours", "ours", "theirs"}; err != nil || !slices.Equal(turns, want) {
		t.Fatalf("turns %v, error %v; want %v", turns, err, want)
	}
	result.Ours[0] *= 4
	var text strings.Builder
	table := NewTable(&text, "peer")
	table.Add("work", result, 2)
	table.Add("work", result, 2.5)
	for _, want := range []string{"10.00 ms", "20.00 ms", "0.50 to 2.00", "2.00, met", "2.50, MISSED"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestScriptIsCalledAndTimed(t *testing.T) {
	testenv.Python(t)
	python, err := Start(`
log = []
def sync(): log.append("sync")
def case(name):
    log.append("prepare")
    print("noise")
    return lambda: log.append(name)
def history(): return log
`)
	if err != nil {
		t.Fatal(err)
	}
	timer := python.Case("case", "work")
	for _, repeats := range []int{2, 1} {
		if _, err := timer(repeats); err != nil {
			t.Fatal(err)
		}
	}
	if err := python.Call(nil, "case"); err == nil || !strings.Contains(err.Error(), "TypeError") {
		t.Errorf("a call without its argument gave %v", err)
	}
	var log []string
	err = python.Call(&log, "history")
	if want := strings.Fields("prepare sync work work sync sync work sync"); err != nil || !slices.Equal(log, want) {
		t.Errorf("the script did %v, error %v; want %v", log, err, want)
	}
	if err := python.Close(); err != nil {
		t.Error(err)
	}
}
