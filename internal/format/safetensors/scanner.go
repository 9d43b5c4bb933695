package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// A scanner reads JSON of a known form token by token. Unlike json.Unmarshal, it sees repeated
// keys, and stops at the first token out of place, so nesting and long lists cost nothing.
type scanner struct{ decoder *json.Decoder }

func newScanner(data []byte) scanner {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return scanner{decoder}
}

func (s scanner) token() (json.Token, error) {
	token, err := s.decoder.Token()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return token, err
}

func (s scanner) wanted(what string) error {
	return fmt.Errorf("expected %s before byte %d", what, s.decoder.InputOffset())
}

func (s scanner) expect(delimiter json.Delim) error {
	token, err := s.token()
	if err == nil && token != delimiter {
		return s.wanted(delimiter.String())
	}
	return err
}

func (s scanner) text() (string, error) {
	token, err := s.token()
	text, ok := token.(string)
	if err == nil && !ok {
		err = s.wanted("a string")
	}
	return text, err
}

// object calls value with each key, to read what follows it.
func (s scanner) object(value func(key string) error) error {
	if err := s.expect('{'); err != nil {
		return err
	}
	return s.members(value)
}

func (s scanner) members(value func(key string) error) error {
	seen := map[string]bool{}
	for s.decoder.More() {
		key, err := s.text()
		if err != nil {
			return err
		}
		if seen[key] {
			return fmt.Errorf("%.200q appears twice", key)
		}
		seen[key] = true
		if err := value(key); err != nil {
			return err
		}
	}
	return s.expect('}')
}

// strings reads null or an object of strings.
func (s scanner) strings(into map[string]string) error {
	token, err := s.token()
	if err != nil || token == nil {
		return err
	}
	if token != json.Delim('{') {
		return s.wanted("{")
	}
	return s.members(func(key string) (err error) {
		into[key], err = s.text()
		return err
	})
}

// sizes reads a list of at most limit integers, none negative. The result is not nil.
func (s scanner) sizes(limit int) ([]int, error) {
	if err := s.expect('['); err != nil {
		return nil, err
	}
	sizes := []int{}
	for s.decoder.More() {
		if len(sizes) == limit {
			return nil, s.wanted(fmt.Sprintf("at most %d numbers", limit))
		}
		token, err := s.token()
		if err != nil {
			return nil, err
		}
		number, _ := token.(json.Number)
		size, err := strconv.Atoi(string(number))
		if err != nil || size < 0 {
			return nil, s.wanted("a size")
		}
		sizes = append(sizes, size)
	}
	return sizes, s.expect(']')
}

func (s scanner) end() error {
	if _, err := s.decoder.Token(); !errors.Is(err, io.EOF) {
		return s.wanted("the end")
	}
	return nil
}
