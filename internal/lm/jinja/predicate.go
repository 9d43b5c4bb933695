package jinja

import (
	"cmp"
	"fmt"
)

// predicates are the tests of one value.
var predicates = map[string]func(Value) bool{
	"defined":   func(v Value) bool { return !is[undefined](v) },
	"undefined": is[undefined],
	"none":      is[None],
	"boolean":   is[Bool],
	"string":    is[String],
	"float":     is[float],
	"mapping":   is[*Dict],
	"callable":  is[*function],
	"iterable":  isIterable,
	"sequence":  isIterable,
	"true":      func(v Value) bool { return v == Bool(true) },
	"false":     func(v Value) bool { return v == Bool(false) },
	"integer":   func(v Value) bool { return is[integer](v) || is[long](v) },
	"odd":       func(v Value) bool { return truth(arithmetic("%", v, integer(2))) },
	"even":      func(v Value) bool { return !truth(arithmetic("%", v, integer(2))) },
	"number": func(v Value) bool {
		_, ok := number(v)
		return ok
	},
}

func isIterable(v Value) bool {
	return is[String](v) || is[*list](v) || is[*Dict](v) || is[undefined](v)
}

var comparisonNames = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=", "gt": ">", "greaterthan": ">", "ge": ">=",
}

// test is what follows "is".
func test(name string, c call) bool {
	if holds := predicates[name]; holds != nil {
		return holds(c.bind("value")[0])
	}
	a := c.bind("value", "other")
	switch name {
	case "sameas":
		return a[0] == a[1]
	case "divisibleby":
		return !truth(arithmetic("%", a[0], a[1]))
	}
	holds := comparisons[cmp.Or(comparisonNames[name], name)]
	if holds == nil {
		refuse(fmt.Sprintf("the test %.40q", name))
	}
	return holds(c.run, a[0], a[1])
}
