package document

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A field is a struct field with a tag such as `doc:"ports,one=port"`.
type field struct {
	index  int
	name   string
	always bool   // "always": printed even when zero
	fold   bool   // "fold": a keyword, read without regard to case
	bare   bool   // "bare": the struct may be written as just this field's value
	anyOf  bool   // "any": a list written as one value or as {any: [...]}
	one    string // "one=KEY": a list of one is written as a single value under KEY
	wrap   string // "wrap=KEY": each item of a list stands inside {KEY: ...}
}

// fieldCache has one entry for each struct type of the schema.
var fieldCache sync.Map

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	fields := make([]field, t.NumField())
	for i := range fields {
		options := strings.Split(t.Field(i).Tag.Get("doc"), ",")
		f := field{index: i, name: options[0]}
		for _, option := range options[1:] {
			switch name, value, _ := strings.Cut(option, "="); name {
			case "always":
				f.always = true
			case "fold":
				f.fold = true
			case "bare":
				f.bare = true
			case "any":
				f.anyOf = true
			case "one":
				f.one = value
			case "wrap":
				f.wrap = value
			}
		}
		fields[i] = f
	}
	fieldCache.Store(t, fields)
	return fields
}

// Encode builds the tree of a tagged struct: fields in order, map keys sorted, zero values left out.
func Encode(v any) *Node { return encode(reflect.ValueOf(v), field{}) }

func encode(v reflect.Value, f field) *Node {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return encode(v.Elem(), f)
	case reflect.Invalid:
		return &Node{Kind: Null}
	case reflect.Bool:
		return &Node{Kind: Bool, Text: strconv.FormatBool(v.Bool())}
	case reflect.String:
		if v.Type() == reflect.TypeFor[json.Number]() {
			return &Node{Kind: Number, Text: v.String()}
		}
		return &Node{Kind: String, Text: v.String()}
	case reflect.Slice:
		return encodeList(v, f)
	case reflect.Map:
		n := &Node{Kind: Map}
		for key, value := range v.Seq2() {
			n.Items = append(n.Items, keyed(key.String(), encode(value, f)))
		}
		slices.SortFunc(n.Items, func(a, b *Node) int { return strings.Compare(a.Key, b.Key) })
		return n
	case reflect.Struct:
		return encodeStruct(v)
	}
	number, err := json.Marshal(v.Interface())
	if err != nil {
		return &Node{Kind: Null}
	}
	return &Node{Kind: Number, Text: string(number)}
}

func keyed(key string, n *Node) *Node {
	n.Key = key
	return n
}

func wrapped(key string, n *Node) *Node { return &Node{Kind: Map, Items: []*Node{keyed(key, n)}} }

func encodeList(v reflect.Value, f field) *Node {
	n := &Node{Kind: List}
	for i := range v.Len() {
		item := encode(v.Index(i), field{})
		if f.wrap != "" {
			item = wrapped(f.wrap, item)
		}
		n.Items = append(n.Items, item)
	}
	switch {
	case f.anyOf && len(n.Items) == 1:
		return n.Items[0]
	case f.anyOf:
		return wrapped("any", n)
	}
	return n
}

func encodeStruct(v reflect.Value) *Node {
	n := &Node{Kind: Map}
	for _, f := range fieldsOf(v.Type()) {
		value := v.Field(f.index)
		empty := value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0
		switch {
		case f.one != "" && value.Len() == 1:
			n.Items = append(n.Items, keyed(f.one, encode(value.Index(0), f)))
		case f.always || !empty:
			n.Items = append(n.Items, keyed(f.name, encode(value, f)))
		}
	}
	return n
}

// Copy returns a copy of v that shares no memory with it.
func Copy[T any](v T) T {
	detach(reflect.ValueOf(&v).Elem())
	return v
}

// detach replaces everything that v refers to by a copy.
func detach(v reflect.Value) {
	copyOf := func(old reflect.Value) reflect.Value {
		fresh := reflect.New(old.Type()).Elem()
		fresh.Set(old)
		detach(fresh)
		return fresh
	}
	if v.IsZero() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case reflect.Interface:
		v.Set(copyOf(v.Elem()))
	case reflect.Struct:
		for i := range v.NumField() {
			detach(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			detach(v.Index(i))
		}
	case reflect.Map:
		fresh := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			fresh.SetMapIndex(key, copyOf(value))
		}
		v.Set(fresh)
	}
}
