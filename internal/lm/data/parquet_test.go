package data

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

func parquetOf[T any](rows []T, options ...parquet.WriterOption) []byte {
	var out bytes.Buffer
	testenv.Must(0, parquet.Write(&out, rows, options...))
	return out.Bytes()
}

type parquetMessage struct {
	Role    string  `parquet:"role,dict"`
	Content *string `parquet:"content,optional"`
	Train   *bool   `parquet:"train,optional"`
}

type parquetChat struct {
	Image    []byte           `parquet:"image"`
	System   *string          `parquet:"system,optional"`
	Messages []parquetMessage `parquet:"messages,list"`
}

func TestParquetGivesTheTokensOfTheSameJSON(t *testing.T) {
	var chats []parquetChat
	var lines strings.Builder
	for n := range 150 { // over several pages, buffers and row groups
		chat, system := parquetChat{Image: []byte{0xFF}}, ""
		if n%3 == 0 {
			chat.System, system = new("be <brief>"), `"system": "be <brief>", `
		}
		var messages []string
		for turn := range 1 + n%4 {
			question, answer, learn := fmt.Sprint("é \"", n, "\"\r\n\t\\"), fmt.Sprint(turn), turn != 1
			chat.Messages = append(chat.Messages, parquetMessage{"user", &question, nil}, parquetMessage{"assistant", &answer, &learn})
			messages = append(messages, fmt.Sprintf("u:%q", question), fmt.Sprintf(`a:%q, "train": %v`, answer, learn))
		}
		chats = append(chats, chat)
		lines.WriteString(talk(system, messages...))
	}
	tok := tokenizertest.Small(t, tokenizertest.ChatML)
	want := testenv.Must(prepare(t, Memory("a.jsonl", []byte(lines.String())), tok, Options{})).Fingerprint()
	for name, options := range map[string][]parquet.WriterOption{
		"snappy.parquet": {parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1), parquet.MaxRowsPerRowGroup(70)},
		"a pipe":         {parquet.Compression(&parquet.Gzip), parquet.PageBufferSize(100)},
	} {
		corpus := testenv.Must(prepare(t, Memory(name, parquetOf(chats, options...)), tok, Options{}))
		if notices := corpus.Notices(); corpus.Fingerprint() != want || len(notices) != 1 || !strings.Contains(notices[0], `not on "image"`) {
			t.Errorf("%s has the notices %q, and the tokens %.200q", name, notices, show(corpus, tok))
		}
	}
}

func TestParquetKeepsTheOrderAndTheNumbersOfNestedValues(t *testing.T) {
	type tool struct {
		Z      float64          `parquet:"z"`
		Absent *string          `parquet:"absent,optional"`
		A      int64            `parquet:"a"`
		Grid   [][]int32        `parquet:"grid,list"`
		Bare   []bool           `parquet:"bare"`
		Map    map[string]int32 `parquet:"map"`
		JSON   string           `parquet:"json,json"`
	}
	type row struct {
		Tools    []tool           `parquet:"tools,list"`
		Messages []parquetMessage `parquet:"messages,list"`
	}
	chat := []parquetMessage{{Role: "assistant", Content: new("a")}}
	tools := []tool{{Z: 2, A: 1 << 60, Grid: [][]int32{{1, 2}, {}, {3}}, Bare: []bool{true, false}, Map: map[string]int32{"k": 1}, JSON: `{"b":null}`}, {JSON: "1"}}
	tok := tokenizertest.Small(t, "{{ tools|tojson }}"+plain)
	corpus := testenv.Must(prepare(t, Memory("a.parquet", parquetOf([]row{{tools, chat}, {nil, chat}})), tok, Options{}))
	const want = `«[{"z": 2.0, "a": 1152921504606846976, "grid": [[1, 2], [], [3]], "bare": [true, false], "map": {"k": 1}, "json": {"b": null}}, ` +
		`{"z": 0.0, "a": 0, "grid": [], "bare": [], "map": {}, "json": 1}][a:»a]«null[a:»a]`
	if got := brief.Replace(show(corpus, tok)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestBadParquetIsRefused(t *testing.T) {
	type text struct {
		Body string `parquet:"body"`
	}
	good := parquetOf([]text{{"one"}, {"caf\xe9"}, {"three"}})
	read := func(content []byte, options Options) error {
		_, err := prepare(t, Memory("a.parquet", content), tokenizer.Bytes(), options)
		return err
	}
	testenv.WantError(t, read(good, Options{}), `a.parquet: no column is named text, messages, or prompt and completion: pick from "body"`)
	testenv.WantError(t, read(good, Options{Column: "body"}), "a.parquet:2: the row has bytes that are not UTF-8")
	testenv.WantError(t, read(good[:len(good)-3], Options{}), "cut short or damaged")
	testenv.WantError(t, read([]byte("body\none\n"), Options{}), "cut short or damaged")
	testenv.WantError(t, read([]byte(zip(string(good))), Options{}), "gzipped Parquet")

	// Whatever is damaged, reading ends, and with no panic.
	chats := parquetOf([]parquetChat{{Messages: []parquetMessage{{Role: "user", Content: new("q")}, {Role: "bot", Content: new("a")}}}})
	reader, refused := fileReader{emit: func(row) error { return nil }, note: func(int64, string) {}}, 0
	for at := range chats {
		if at%16 == 0 || !testing.Short() {
			damaged := bytes.Clone(chats)
			damaged[at] ^= 1 << (at % 7)
			if reader.readParquet(bytes.NewReader(damaged), int64(len(damaged)), func(float64) {}) != nil {
				refused++
			}
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestADatasetAsTheHubWritesIt(t *testing.T) {
	tok := tokenizertest.Small(t, tokenizertest.ChatML)
	corpus := testenv.Must(prepare(t, Path(testenv.Shared(t, "faults", "chats", "dataset")), tok, Options{Evaluate: true}))
	own, held := corpus.Files()
	if len(own) != 1 || !strings.Contains(own[0], "train-") || len(held) != 1 || !strings.Contains(held[0], "test-") || corpus.Examples() == 0 {
		t.Errorf("it trains on %d examples of %q, and evaluates on %q", corpus.Examples(), own, held)
	}
}
