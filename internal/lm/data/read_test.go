package data

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

// show decodes a corpus, with the tokens that do not count between « and ».
func show(c *Corpus, tok *tokenizer.Tokenizer) string {
	var text strings.Builder
	stream := tok.NewStream()
	for _, id := range testenv.Must(c.read(0, c.Tokens())) {
		if id < 0 {
			text.WriteString("«" + stream.Next(^id) + "»")
		} else {
			text.WriteString(stream.Next(id))
		}
	}
	return strings.ReplaceAll(text.String(), "»«", "")
}

func zip(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	testenv.Must(io.WriteString(w, text))
	testenv.Must(0, w.Close())
	return out.String()
}

const (
	twoTexts = "<|bos|>a, \"b\"\né 😀<|end|><|bos|>c<|end|>"
	onePair  = "«<|bos|>2+2=»4<|end|>"
	oneChat  = "«<|start|>user\nq<|end|>\n<|start|>assistant\n»a<|end|>"
	chatJSON = `[{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]`
)

var readable = []struct{ name, column, content, want, notice string }{
	{"a.txt", "", "one\n\ntwo é 😀\n", "<|bos|>one\n\ntwo é 😀\n<|end|>", ""},
	{"a.txt", "", "one\n\n  \n", "<|bos|>one\n<|end|>", ""},
	{"a.txt", "", `{"text": "a"}`, `<|bos|>{"text": "a"}` + "\n<|end|>", "a.txt:1: read as plain text"},
	{"a.jsonl", "", `{"text": "a, \"b\"\né \ud83d\ude00"}` + "\n\n \n" + `{"TEXT": "c<|end|>"}`, twoTexts, ""},
	{"a.json", "", "[\n {\n \"text\": \"a, \\\"b\\\"\\né 😀\"\n },\n {\"text\": \"c\", \"id\": {}}\n]\n", twoTexts, `a.json:5: training on "text", and not on "id"`},
	{"63", "", `{"prompt": "2+2=", "completion": 4}`, onePair, ""},
	{"a.CSV", "", "Text\n\"a, \"\"b\"\"\né 😀\"\n\nc", twoTexts, ""},
	{"a.csv", "", "text\na, 5\" b\n", "<|bos|>a, 5\" b<|end|>", ""},
	{"a.csv", "", "Sums, for 2024\n;;\nPrompt;COMPLETION;;\n2+2=;4;;\n;;;\n", onePair, "a.csv:1: left out 1 line above"},
	{"a.csv", "", "sep=|\nprompt|completion\n2+2=|4\n", onePair, "left out 1 line above"},
	{"a.tsv", "", "completion\tprompt\n4\t2+2=\ncompletion\tprompt\n", onePair, "a.tsv:3: left out a repeat"},
	{"a.csv", "", "prompt, completion\n\"2+2=\" , 4\n", onePair, ""},
	{"a.csv", "", "prompt,completion\nx,\n2+2=,4\ny, \n", onePair, "a.csv:2: left out 2 rows"},
	{"a.csv", "my body", "text,My_Body\nx,c\n", "<|bos|>c<|end|>", ""},
	{"a.csv", "q,a", "a,q\nyes,Well?\n", "«<|bos|>Well?\n»yes<|end|>", ""},
	{"a.jsonl", "", `{"instruction": "Add", "input": "1 2", "output": "3"}`, "«<|bos|>Add\n1 2\n»3<|end|>", ""},
	{"a.jsonl", "", `{"prompt": "e\u0301e\u0301 ", "completion": "the end"}`, "«<|bos|>éé» the end<|end|>", ""},
	{"a.jsonl", "", `{"messages": ` + chatJSON + `}`, oneChat, ""},
	{"a.jsonl", "chosen", `{"text": "x", "chosen": ` + chatJSON + `}`, oneChat, ""},
	{"a.csv", "", "messages\n\"" + strings.ReplaceAll(chatJSON, `"`, `""`) + "\"\n", oneChat, ""},
	{"a.jsonl", "", `{"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}, {"from": "human", "value": "bye"}]}`, oneChat, ""},
	{"a.jsonl", "", `{"messages": [{"Role": "User", "content": [{"type": "text", "text": "q"}]}, {"role": "assistant", "content": "a", "tool_calls": null}]}`, oneChat, ""},
	{
		"a.jsonl", "", `{"prompt": ` + chatJSON + `, "completion": [{"role": "assistant", "content": "b"}, {"role": "assistant", "content": "c", "weight": 0}]}`,
		"«<|start|>user\nq<|end|>\n<|start|>assistant\na<|end|>\n<|start|>assistant\n»b<|end|>", "",
	},
}

// savings are the ways in which programs save the same text.
var savings = map[string]func(string) string{
	"as it is": strings.Clone,
	"BOM":      func(s string) string { return byteOrderMark + s },
	"CRLF":     strings.NewReplacer("\n", "\r\n").Replace,
	"CR":       strings.NewReplacer("\n", "\r").Replace,
	"gzip":     zip,
	"UTF-16LE": func(s string) string {
		return zip(testenv.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)))
	},
	"UTF-16BE with no mark": func(s string) string {
		return testenv.Must(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(s))
	},
	"UTF-32": func(s string) string {
		return testenv.Must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(s))
	},
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	testenv.Unhurried(t)
	tok := tokenizertest.Small(t, tokenizertest.ChatML)
	for _, c := range readable {
		for how, save := range savings {
			corpus, err := prepare(t, Memory(c.name, []byte(save(c.content))), tok, Options{Column: c.column})
			if err != nil {
				t.Fatalf("%q, %s: %v", c.content, how, err)
			}
			if got := show(corpus, tok); got != c.want {
				t.Fatalf("%q, %s:\n got %q\nwant %q", c.content, how, got, c.want)
			}
			if got := strings.Join(corpus.Notices(), "\n"); !strings.Contains(got, c.notice) || c.notice == "" && got != "" {
				t.Fatalf("%q, %s: the notices are %q, want %q", c.content, how, got, c.notice)
			}
		}
	}
}

var unreadables = []struct{ name, column, content, want string }{
	{"a.txt", "", "", "a.txt is empty"},
	{"a.txt", "", byteOrderMark + " \n", "a.txt is empty"},
	{"a.csv", "", "text\n", "a.csv is empty"},
	{"a.jsonl", "", `{"text": null}`, "a.jsonl is empty"},
	{"a.txt", "", "one\ncaf\xe9\n", "a.txt:2: the byte 0xE9 is not UTF-8"},
	{"a.csv", "", "text\n\"one\ncaf\xe9\"\n", "a.csv:3: the byte 0xE9"},
	{"a.jsonl", "", "\n{\"text\": \"caf\xe9\"}", "a.jsonl:2: the byte 0xE9"},
	{"a.txt", "", "\xff\xfea\x00\x00\xd8a\x00", "UTF-16 text is cut short or damaged"},
	{"a.txt.gz", "", zip("some text")[:20], "gzip data is cut short"},
	{"a.csv.gz", "", zip("text\n" + strings.Repeat("a\n", 9000))[:60], "gzip data is cut short"},
	{"a.parquet", "", "PAR1\x15\x00", "Parquet file is cut short"},
	{"a.jsonl", "", "{\"text\": \"a\"}\n{\"text\": \"b\n{\"text\": \"c\"}", "a.jsonl:2: a string is not closed"},
	{"a.jsonl", "", "{\"text\": \"a\"}\n{\"text\": \"b\"", "a.jsonl:2: the row's brace"},
	{"a.jsonl", "", "{\"text\": \"a\"}\n{'text': 'b'}", "a.jsonl:2: the JSON is not valid"},
	{"a.jsonl", "", "{\"text\": \"a\"}\nplain", "a.jsonl:2: the row is not a JSON object"},
	{"a.json", "", `[{"text": "a"},`, "before its list is closed"},
	{"a.jsonl", "", "{\"text\": \"a\"}\n{\"body\": \"b\"}", `a.jsonl:2: no column is named text, messages, or prompt and completion: pick from "body"`},
	{"a.jsonl", "", `{"text": "a", "Text": "b"}`, `two columns are named "text"`},
	{"a.jsonl", "", `{"text": ["a"]}`, `"text" holds a list`},
	{"a.jsonl", "", "{\"text\": \"a\"}\n{\"prompt\": \"a\", \"completion\": \"b\"}", "a.jsonl:2: the data mixes"},
	{"a.jsonl", "", `{"messages": "hello"}`, "not a JSON list of messages"},
	{"a.jsonl", "", `{"messages": [{"role": "user", "content": "q"}]}`, "no message from the assistant"},
	{"a.jsonl", "", `{"messages": [{"role": "asistant", "content": "q"}]}`, `message 1: the role "asistant"`},
	{"a.jsonl", "", `{"messages": [{"role": "assistant", "text": "q"}]}`, `no "content"`},
	{"a.jsonl", "", `{"messages": [{"role": "user", "content": [{"type": "image"}]}]}`, `type "image"`},
	{"a.jsonl", "", `{"messages": ` + chatJSON + `}`, "a.jsonl:1: the row is a chat, but the model has no chat template"},
	{"a.csv", "", "Title\nq;a\n1;2\n", `a.csv:2: no column is named text, messages, or prompt and completion: pick from "q", "a"`},
	{"a.csv", "", "kind,body\ntext,hello\ncode,x\n", `a.csv:1: no column is named text, messages, or prompt and completion: pick from "kind", "body"`},
	{"a.csv", "body", "id,text\n1,2\n", `no column is named "body": give --column one of "id", "text"`},
	{"a.csv", "", "id,text\n1,a, b\n", "a.csv:2: the row has 3 fields, and the header 2"},
	{"a.csv", "", "text,id\na\nb,1\n", "a.csv:2: the row has 1 field,"},
	{"a.csv", "", "id,text\n1,\"a\n2,b\n", "a.csv:2: a quote is not closed"},
	{"a.csv", "", "id,text\n1,\"a\" b\n", "a.csv:2: a quoted field goes on"},
}

func TestBadFilesAreRefusedWithTheirLine(t *testing.T) {
	testenv.Unhurried(t)
	tok := tokenizertest.Small(t, "")
	for _, c := range unreadables {
		_, err := prepare(t, Memory(c.name, []byte(c.content)), tok, Options{Column: c.column})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %q", c.content, err, c.want)
		}
	}
	for path, want := range map[string]string{"no such file": "does not exist", t.TempDir(): "holds no text files"} {
		if _, err := prepare(t, Path(path), tok, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestRowsOfTooManyPartsAreRefusedInLittleMemory(t *testing.T) {
	testenv.Unhurried(t)
	const size = 2 << 20
	many := func(part string) string { return strings.Repeat(part, size/len(part)) }
	const answer = `{"role": "bot", "content": "a"`
	tok := tokenizertest.Small(t, tokenizertest.ChatML)
	for _, c := range []struct{ name, content, want string }{
		{"row.csv", "text,b\na" + many(","), "row.csv:2: the row has over 65536 columns"},
		{"header.tsv", "text" + many("\t") + "b\na", "header.tsv:1: the row has over 65536 columns"},
		{"title.csv", many("a;") + "\ntext\na", "title.csv:1: the row has over 65536 columns"},
		{"keys.jsonl", "{" + many(`"":0,`) + `"text": "a"}`, "over 65536 columns"},
		{"fields.jsonl", `{"messages": [` + answer + many(`,"":0`) + "}]}", "over 65536 columns"},
		{"numbers.jsonl", `{"messages": [` + many("0,") + "0]}", "message 1: it is not a JSON object"},
		{"parts.jsonl", `{"messages": [{"role": "bot", "content": [` + many("{},") + "{}]}]}", "over 262144 values"},
		{"calls.jsonl", `{"messages": [` + answer + `, "tool_calls": [` + many("{},") + "{}]}]}", "over 262144 values"},
		{"tools.jsonl", `{"messages": [` + answer + `}], "tools": [` + many("[],") + "[]]}", "over 262144 values"},
	} {
		var before, after runtime.MemStats
		source := Memory(c.name, []byte(c.content))
		runtime.ReadMemStats(&before)
		_, err := prepare(t, source, tok, Options{})
		runtime.ReadMemStats(&after)
		testenv.WantError(t, err, c.want)
		if all := after.TotalAlloc - before.TotalAlloc; all > 40*size && !testenv.Race() {
			t.Errorf("%s: it allocated %d times the file in all", c.name, all/size)
		}
	}
	for name, content := range map[string]string{
		"widest.csv":   "text,b\na" + strings.Repeat(",", maxColumns-1),
		"commas.csv":   "text\n" + strings.Repeat("a,", 2*maxColumns),
		"unused.jsonl": `{"text": "a", "ids": [` + strings.Repeat("0,", 2*maxChatValues) + "0]}",
		"quoted.jsonl": `{"messages": [{"role": "bot", "content": "\"` + strings.Repeat("a,", maxChatValues) + `"}]}`,
	} {
		if _, err := prepare(t, Memory(name, []byte(content)), tok, Options{}); err != nil {
			t.Error(err)
		}
	}
}

func TestBytesNeedNotBeUTF8(t *testing.T) {
	const text = "caf\xe9 \x00\xff\n"
	corpus := testenv.Must(prepare(t, Memory("a.txt", []byte(text)), tokenizer.Bytes(), Options{}))
	if got := testenv.Must(corpus.read(0, corpus.Tokens())); !slices.Equal(got, testenv.Must(tokenizer.Bytes().Encode(text))) {
		t.Error(got)
	}
}

func TestAFolderIsReadInOrder(t *testing.T) {
	folder := fstest.MapFS{
		"b/c.go": {Data: []byte("three")}, "a.txt.gz": {Data: []byte(zip("one\n"))}, "a2.csv": {Data: []byte("text\ntwo")},
		"empty.txt": {}, ".git/config": {Data: []byte("no")}, "logo.png": {Data: []byte("\x89PNG\x00\x00\x00")},
	}
	corpus := testenv.Must(prepare(t, FS("notes", folder), tokenizer.Bytes(), Options{}))
	if got := show(corpus, tokenizer.Bytes()); got != "one\ntwo\nthree\n" {
		t.Errorf("got %q", got)
	}
	if notices := corpus.Notices(); len(notices) != 1 || !strings.Contains(notices[0], "logo.png") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestChunksDoNotChangeTheTokens(t *testing.T) {
	tok := tokenizertest.Small(t, "")
	for _, unit := range []string{"the   e\u0301nd<|start|>'ll\n\n\n a", "漢字、かな。"} {
		text := strings.Repeat(unit, 2*chunkBytes/len(unit))
		if !testing.Short() {
			text += strings.Repeat("he", chunkBytes) + " the" // a word longer than a chunk
		}
		var done, total int64
		corpus := testenv.Must(prepare(t, Memory("a.txt", []byte(text)), tok, Options{Progress: func(d, t int64) { done, total = d, t }}))
		if !slices.Equal(testenv.Must(corpus.read(0, corpus.Tokens())), testenv.Must(tok.Encode(text+"\n<|end|>"))) {
			t.Errorf("the tokens of many %q changed", unit)
		}
		if done != total || total != int64(len(text)) {
			t.Errorf("the progress ended at %d of %d", done, total)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readable {
		f.Add(c.name, c.column, []byte(c.content))
	}
	for _, c := range unreadables {
		f.Add(c.name, c.column, []byte(c.content))
	}
	tok := tokenizertest.Small(f, tokenizertest.ChatML)
	enc := newEncoder(tok)
	f.Fuzz(func(t *testing.T, name, column string, content []byte) {
		read := func(raw io.Reader) (ids []int64, ok bool) {
			reader := fileReader{tok: tok, Options: Options{Column: column, SkipBadRows: len(content)%2 == 0}, chunkBytes: 1000, note: func(int64, string) {}}
			var out encoded
			reader.emit = func(r row) error { return enc.encode(&out, &r) }
			ok = reader.read(name, raw) == nil
			return out.ids, ok
		}
		whole, wholeOK := read(bytes.NewReader(content))
		slow, slowOK := read(iotest.OneByteReader(bytes.NewReader(content)))
		if wholeOK != slowOK || wholeOK && !slices.Equal(whole, slow) {
			t.Errorf("read whole it gives %v, and a byte at a time %v", whole, slow)
		}
	})
}

func FuzzTableAgreesWithEncodingCSV(f *testing.F) {
	f.Add("a,b\n\"c\"\"\n,\",\n\n,\"\"")
	f.Fuzz(func(t *testing.T, text string) {
		strict := csv.NewReader(strings.NewReader(text))
		strict.FieldsPerRecord = -1
		want, err := strict.ReadAll()
		if err != nil || strings.Contains(text, "\r") || checkUTF8(text, 1) != nil {
			return
		}
		rows := tableRows{in: bufio.NewReader(strings.NewReader(text)), delimiter: ','}
		var got [][]string
		for fields, _, err := rows.next(); !errors.Is(err, io.EOF); fields, _, err = rows.next() {
			got = append(got, testenv.Must(fields, err))
		}
		empty := func(fields []string) bool { return slices.Equal(fields, []string{""}) }
		if got, want = slices.DeleteFunc(got, empty), slices.DeleteFunc(want, empty); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
