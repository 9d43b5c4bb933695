package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// tokenNames are the settings that name a special token, in the order in which transformers adds them.
var tokenNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// gpt2Token is GPT-2's BOS and EOS. Its files do not say so, since its class in transformers does.
const gpt2Token = "<|endoftext|>"

// settings is what the files beside tokenizer.json add to it.
type settings struct {
	named     map[string]addedToken
	added     []addedToken
	extra     []addedToken // special, but with no setting of their own
	templates map[string]string
}

// tokenSetting is a token written as its text, or as an object with its flags.
type tokenSetting addedToken

func (s *tokenSetting) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*addedToken)(s))
	}
	return json.Unmarshal(data, &s.Content)
}

// settingsFile is tokenizer_config.json or special_tokens_map.json.
type settingsFile struct {
	name   string
	fields map[string]json.RawMessage
}

// field leaves its destination alone if the file lacks the key.
func field[T any](file settingsFile, key string, into *T) error {
	if raw, ok := file.fields[key]; ok {
		return decodeJSON(key+" in "+file.name, raw, into)
	}
	return nil
}

func readSettings(files map[string][]byte) (*settings, error) {
	config, special := settingsFile{name: configFile}, settingsFile{name: specialFile}
	for _, file := range []*settingsFile{&config, &special} {
		if content, ok := files[file.name]; ok {
			if err := decodeJSON(file.name, content, &file.fields); err != nil {
				return nil, err
			}
		}
	}
	var byID map[int]addedToken
	if err := field(config, "added_tokens_decoder", &byID); err != nil {
		return nil, err
	}
	s := &settings{named: map[string]addedToken{}}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		s.added = append(s.added, byID[id])
	}
	// The later file wins. As in transformers, that is the map only beside a configuration of the old form.
	order := []settingsFile{special, config}
	if byID == nil {
		slices.Reverse(order)
	}
	for _, file := range order {
		if err := s.readTokens(file); err != nil {
			return nil, err
		}
	}
	var err error
	s.templates, err = readTemplates(files, config)
	return s, err
}

func (s *settings) readTokens(file settingsFile) error {
	for _, name := range tokenNames {
		var token tokenSetting
		if err := field(file, name, &token); err != nil {
			return err
		}
		if token.Content != "" {
			s.named[name] = addedToken(token)
		}
	}
	for _, key := range []string{"additional_special_tokens", "extra_special_tokens"} {
		var list []tokenSetting
		var byName map[string]tokenSetting
		if field(file, key, &list) != nil {
			if err := field(file, key, &byName); err != nil {
				return err
			}
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			list = append(list, byName[name])
		}
		for _, token := range list {
			s.extra = append(s.extra, addedToken(token))
		}
	}
	return nil
}

// setAdded numbers the added tokens as tokenizers does, whatever ids the files give:
// by the vocabulary if it has them, or else next in line.
func (t *Tokenizer) setAdded(vocab map[string]int32, listed []addedToken, s *settings) error {
	var special []addedToken
	for _, name := range tokenNames {
		special = append(special, s.named[name])
	}
	special = append(special, s.extra...)

	ids := map[string]int64{}
	for _, token := range slices.Concat(listed, s.added, special) {
		if _, known := ids[token.Content]; known || token.Content == "" {
			continue
		}
		if len(token.Content) > maxAddedTokenBytes || t.Size() >= maxVocabulary {
			return fmt.Errorf("the added token %.40q is past the limits of %d bytes and %d tokens", token.Content, maxAddedTokenBytes, maxVocabulary)
		}
		id, ok := vocab[token.Content]
		if !ok {
			id = int32(t.Size())
			t.tokens = append(t.tokens, token.Content)
		}
		token.ID = int64(id)
		ids[token.Content], t.special[token.ID] = token.ID, token.Special
		if token.Normalized {
			t.normalizedAdded.add(t.normalize(token.Content, false), token)
		} else {
			t.rawAdded.add(token.Content, token)
		}
	}
	for _, token := range special {
		if id, ok := ids[token.Content]; ok {
			t.special[id] = true
		}
	}
	if id, ok := ids[gpt2Token]; ok && s.named["eos_token"].Content == "" {
		token := addedToken{ID: id, Content: gpt2Token}
		t.named["bos_token"], t.named["eos_token"] = token, token
	}
	for name, token := range s.named {
		token.ID = ids[token.Content]
		t.named[name] = token
	}
	return nil
}
