package collect

import (
	"errors"
	"slices"
	"testing"
)

func TestTheLeastRecentlyUsedIsFreed(t *testing.T) {
	var built, freed []int
	c := NewLRU[int](2, func(v int) { freed = append(freed, v) })
	for _, key := range []int{1, 2, 1, 3, 1, 2} {
		got, err := c.Get(key, func() (int, error) {
			built = append(built, key)
			return 10 * key, nil
		})
		if got != 10*key || err != nil {
			t.Fatalf("key %d gave %d and %v", key, got, err)
		}
	}
	if !slices.Equal(built, []int{1, 2, 3, 2}) || !slices.Equal(freed, []int{20, 30}) {
		t.Errorf("built %v and freed %v", built, freed)
	}
}

func TestAFailureIsNotKept(t *testing.T) {
	c, failure := NewLRU[int](1, func(int) { t.Error("a value was freed") }), errors.New("no")
	if _, err := c.Get(1, func() (int, error) { return 0, failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if got, err := c.Get(1, func() (int, error) { return 7, nil }); got != 7 || err != nil {
		t.Errorf("got %d and %v", got, err)
	}
}
