package main

import "testing"

func TestTheReportShowsFusionAndAdvisesABudget(t *testing.T) {
	report, err := recordStep(12, 32, 8192)
	if err != nil {
		t.Fatal(err)
	}
	if len(report.Advice) != 1 || report.Advice[0].Kind != "budget" || len(report.Fusions) == 0 {
		t.Errorf("got advice %+v and fused kernels %v", report.Advice, report.Fusions)
	}
}
