package driver

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/slate/slate/internal/dynlib"
)

// Compute capabilities, as [Card.Capability] gives them.
const (
	OldestCard      = 60  // Pascal, the first with atomic adds of float64
	oldestForCUDA13 = 75  // Turing
	blackwell       = 100 // which came with CUDA 12.8
)

// Title names the card in a message.
func (c *Card) Title() string {
	return fmt.Sprintf("the %s (compute capability %d.%d)", c.Name, c.Major, c.Minor)
}

// Supported says why no library would make the card work, if none would.
func (c *Card) Supported() error {
	if c.Capability() < OldestCard {
		return fmt.Errorf("%s is too old: the oldest that will do is %d.%d", c.Title(), OldestCard/10, OldestCard%10)
	}
	return nil
}

// Release is a version of CUDA.
type Release struct{ Major, Minor int }

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// Has reports whether the libraries of a release are built for the card.
func (r Release) Has(card *Card) bool {
	if r.Major > oldestCUDA {
		return card.Capability() >= oldestForCUDA13
	}
	return card.Capability() < blackwell || r.Minor >= 8
}

// cards returns those that are supported: none if the driver does not work.
var cards = sync.OnceValue(func() (all []*Card) {
	count, _ := Count()
	for i := range count {
		if card, err := Describe(i); err == nil && card.Supported() == nil {
			all = append(all, &card)
		}
	}
	return all
})

// newest returns the latest major version of CUDA that the driver can run.
func newest() int {
	if info, err := Load(); err == nil {
		return min(info.Major, newestCUDA)
	}
	return newestCUDA
}

// PreTuring returns one of the machine's cards that NVIDIA's newer libraries have dropped, or nil.
func PreTuring() *Card {
	for _, card := range cards() {
		if card.Capability() < oldestForCUDA13 {
			return card
		}
	}
	return nil
}

// Major returns the major version of CUDA whose libraries suit the driver and the cards best.
func Major() int {
	if PreTuring() != nil {
		return oldestCUDA
	}
	return newest()
}

// Installation is one copy of a library.
type Installation interface {
	// Serves says why it will not do for a card, if it will not.
	Serves(*Card) error
}

// Library is one of CUDA's libraries, of which a machine may have several versions. A process uses one.
type Library[I Installation] struct {
	Title      string
	Stem       string // of its file, such as "libnvrtc"
	Package    string // the stem of its name for pip
	Companions []string
	// Bind finds the functions of a copy, and describes it. Its last call is for the copy that is kept.
	Bind func(*dynlib.Library) (I, error)

	once      sync.Once
	installed I
	err       error
}

// Load opens the first copy that serves all the cards, or else the first that serves any.
func (l *Library[I]) Load() (I, error) {
	l.once.Do(func() {
		if l.err = l.open(func(served int) bool { return served == len(cards()) }); l.err != nil && len(cards()) > 1 {
			l.err = l.open(func(served int) bool { return served > 0 })
		}
	})
	return l.installed, l.err
}

// Require loads the library, and checks that it serves the card.
func (l *Library[I]) Require(card *Card) error {
	installed, err := l.Load()
	if err != nil {
		return err
	}
	if err := installed.Serves(card); err != nil {
		return &dynlib.MissingError{Spec: l.spec(l.cure()), Cause: err}
	}
	return nil
}

func (l *Library[I]) open(enough func(served int) bool) error {
	spec := l.spec("")
	spec.Check = func(lib *dynlib.Library) error {
		installed, err := l.Bind(lib)
		if err != nil {
			return err
		}
		served := 0
		for _, card := range cards() {
			refusal := installed.Serves(card)
			if err = cmp.Or(err, refusal); refusal == nil {
				served++
			}
		}
		if !enough(served) {
			return err
		}
		l.installed = installed
		return nil
	}
	_, err := dynlib.Open(spec)
	if missing, ok := errors.AsType[*dynlib.MissingError](err); ok {
		missing.Spec.Cure = l.cure() // only now, since it waits for the driver to start
	}
	return err
}

// spec names the versions that the driver can run, the newest first.
func (l *Library[I]) spec(cure string) dynlib.Spec {
	spec := dynlib.Spec{Title: l.Title, Companions: l.Companions, Cure: cure}
	for major := newest(); major >= oldestCUDA; major-- {
		spec.Files = append(spec.Files, fmt.Sprintf("%s.so.%d", l.Stem, major))
	}
	return spec
}

func (l *Library[I]) cure() string {
	if Major() == oldestCUDA {
		return fmt.Sprintf("run pip install --upgrade %s-cu%d or install the latest CUDA %[2]d toolkit", l.Package, oldestCUDA)
	}
	return fmt.Sprintf(`run pip install --upgrade "%s==%d.*" or install the latest CUDA %[2]d toolkit`, l.Package, Major())
}
