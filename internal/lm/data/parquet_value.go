package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// maxParquetDepth limits the nesting of a column. A list takes two levels.
const maxParquetDepth = 64

// parquetRows puts a row group's nested values together from the levels of their leaves, as JSON. The library's own
// assembly makes Go maps, which lose the order of the fields, and a chat template shows that order.
type parquetRows struct {
	chunks []parquet.ColumnChunk
	leaves map[int]*parquetLeaf
	text   []byte // of the cell in hand
	size   int    // of the row's earlier cells
	err    error  // the first; after it every value is null
}

// parquetLeaf is a cursor on one column of plain values.
type parquetLeaf struct {
	reader parquet.ColumnChunkValueReader
	buffer [64]parquet.Value
	unread []parquet.Value
}

func (p *parquetRows) close() {
	for _, leaf := range p.leaves {
		_ = leaf.reader.Close() // it was only read
	}
}

// cell takes the next row's value of a column.
func (p *parquetRows) cell(c *parquet.Column) cell {
	var made cell
	if p.text = p.text[:0]; c.Leaf() && !c.Repeated() && c.Type().Kind() == parquet.ByteArray && !holdsJSON(c) {
		made.text = string(p.take(c).ByteArray())
	} else if p.value(c); p.err == nil {
		made = cellOf(p.text)
	}
	p.size += len(made.text)
	p.checkSize(0)
	return made
}

func (p *parquetRows) checkSize(more int) {
	if p.size+more > maxRowBytes {
		p.err = cmp.Or(p.err, fmt.Errorf("the row is over %d MiB: split it", maxRowBytes>>20))
	}
}

// firstLeaf returns the cursor whose levels speak for a field. It has a value unless the column has ended.
func (p *parquetRows) firstLeaf(c *parquet.Column) *parquetLeaf {
	for !c.Leaf() {
		c = c.Columns()[0]
	}
	leaf := p.leaves[c.Index()]
	if leaf == nil {
		leaf = &parquetLeaf{reader: parquet.NewColumnChunkValueReader(p.chunks[c.Index()])}
		p.leaves[c.Index()] = leaf
	}
	if len(leaf.unread) == 0 && p.err == nil {
		n, err := leaf.reader.ReadValues(leaf.buffer[:])
		if leaf.unread = leaf.buffer[:n]; err != nil && !errors.Is(err, io.EOF) {
			p.err = damagedParquet(err)
		}
	}
	return leaf
}

// take returns a leaf's next value, whose bytes last until the next look at that leaf.
func (p *parquetRows) take(c *parquet.Column) (v parquet.Value) {
	if leaf := p.firstLeaf(c); len(leaf.unread) > 0 {
		v, leaf.unread = leaf.unread[0], leaf.unread[1:]
	} else if p.err == nil {
		p.err = damagedParquet(errParquetEnds)
	}
	return v
}

// skipAbsent reports whether the field is null or empty here, and then passes the one value that each of its leaves has for that.
func (p *parquetRows) skipAbsent(c *parquet.Column) bool {
	if c.Depth() > maxParquetDepth {
		p.err = cmp.Or(p.err, fmt.Errorf("a column is nested over %d deep: flatten it", maxParquetDepth))
	}
	if leaf := p.firstLeaf(c); p.err == nil && len(leaf.unread) > 0 && leaf.unread[0].DefinitionLevel() >= c.MaxDefinitionLevel() {
		return false
	}
	p.skip(c)
	return true
}

func (p *parquetRows) skip(c *parquet.Column) {
	if c.Leaf() {
		p.take(c)
	}
	for _, field := range c.Columns() {
		p.skip(field)
	}
}

func (p *parquetRows) write(text string) {
	if p.checkSize(len(p.text) + len(text)); p.err == nil {
		p.text = append(p.text, text...)
	}
}

func (p *parquetRows) value(c *parquet.Column) {
	switch {
	case c.Repeated():
		p.each(c, "[", "]", func() { p.present(c) })
	case p.skipAbsent(c):
		p.write("null")
	default:
		p.present(c)
	}
}

// each has item write every repetition of a field.
func (p *parquetRows) each(c *parquet.Column, opening, closing string, item func()) {
	p.write(opening)
	for more := !p.skipAbsent(c); more; {
		item()
		next := p.firstLeaf(c).unread
		if more = p.err == nil && len(next) > 0 && next[0].RepetitionLevel() == c.MaxRepetitionLevel(); more {
			p.write(", ")
		}
	}
	p.write(closing)
}

// present writes a value that is not null.
func (p *parquetRows) present(c *parquet.Column) {
	if c.Leaf() {
		p.write(spellParquet(p.take(c), holdsJSON(c)))
		return
	}
	inner := c.Columns()[0]
	wraps, parts := len(c.Columns()) == 1 && inner.Repeated(), inner.Columns()
	switch {
	case wraps && isOfType[*format.MapType](c) && len(parts) == 2 && parts[0].Leaf():
		p.each(inner, "{", "}", func() {
			p.write(quote(p.take(parts[0]).String()) + ": ")
			p.value(parts[1])
		})
	case wraps && isOfType[*format.ListType](c) && len(parts) == 1:
		p.each(inner, "[", "]", func() { p.value(parts[0]) })
	case wraps && isOfType[*format.ListType](c): // as older writers have it, with no level around an element
		p.value(inner)
	default:
		p.object(c)
	}
}

// object leaves out the null fields, since Parquet gives every object of a column the fields of all the others.
func (p *parquetRows) object(c *parquet.Column) {
	p.write("{")
	separator := ""
	for _, field := range c.Columns() {
		if field.Repeated() || !p.skipAbsent(field) {
			p.write(separator + quote(field.Name()) + ": ")
			p.value(field)
			separator = ", "
		}
	}
	p.write("}")
}

func isOfType[T format.LogicalTypeValue](c *parquet.Column) (is bool) {
	if logical := c.Type().LogicalType(); logical != nil {
		_, is = logical.Value.(T)
	}
	return is
}

func holdsJSON(c *parquet.Column) bool { return isOfType[*format.JsonType](c) }

// spellParquet returns a plain value as JSON. A float keeps its point, which a template shows.
func spellParquet(v parquet.Value, isJSON bool) string {
	text := v.String()
	switch v.Kind() {
	case parquet.Boolean, parquet.Int32, parquet.Int64:
		return text
	case parquet.Float, parquet.Double:
		x := v.Double()
		if v.Kind() == parquet.Float {
			x = float64(v.Float())
		}
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return "null"
		}
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text
	default:
		if isJSON && json.Valid([]byte(text)) {
			return strings.TrimSpace(text)
		}
		return quote(text)
	}
}

// jsonEscapes are those that JSON requires. encoding/json would also hide bytes that are not UTF-8, and escape HTML.
var jsonEscapes = func() *strings.Replacer {
	pairs := []string{`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`}
	for control := range ' ' {
		pairs = append(pairs, string(control), fmt.Sprintf(`\u%04x`, control))
	}
	return strings.NewReplacer(pairs...)
}()

func quote(text string) string { return `"` + jsonEscapes.Replace(text) + `"` }
