package main

import (
	"slices"
	"testing"
)

func TestTheReportFindsBothHabits(t *testing.T) {
	report, err := recordStep(8, 16, 32)
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, a := range report.Advice {
		kinds = append(kinds, a.Kind)
	}
	if slices.Sort(kinds); !slices.Equal(kinds, []string{"checkpoint", "release", "write"}) {
		t.Errorf("got advice %+v", report.Advice)
	}
}
