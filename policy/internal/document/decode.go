package document

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const spaceAfterColon = `put a space after the colon, as in "port: 443"`

// A Report takes one finding about the value at a path.
type Report func(path *Path, at Position, message string)

// A Retired key is one that earlier versions of a format had.
type Retired struct {
	Advice  string
	Ignored bool // accepted with a warning, and otherwise an error
}

// A Decoder fills tagged structs from a tree. It reports every fault and carries on.
type Decoder struct {
	Fail, Warn Report
	// Retired is indexed by struct name and key, as in "Policy.inference".
	Retired map[string]Retired
	// Tolerant names the structs in which an unknown key is only a warning.
	Tolerant []string
	// Full reports that no more faults are wanted, which ends the work early.
	Full func() bool
}

// Decode fills the struct that out points to.
func (d *Decoder) Decode(n *Node, out any) { d.decode(n, reflect.ValueOf(out).Elem(), nil, field{}) }

func (d *Decoder) mismatch(n *Node, path *Path, want string) {
	found := Quote(n.Text)
	switch n.Kind {
	case Null:
		d.Fail(path, n.At, "has no value; give it "+want+", or remove it")
		return
	case String:
		found = "the text " + found
	case List:
		found = "a list"
	case Map:
		found = "a map"
	}
	d.Fail(path, n.At, "expected "+want+", found "+found)
}

func (d *Decoder) decode(n *Node, v reflect.Value, path *Path, f field) {
	if d.Full() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), path, f)
	case reflect.Struct:
		d.decodeStruct(n, v, path)
	case reflect.Map:
		d.decodeMap(n, v, path, f)
	case reflect.Slice:
		d.decodeList(n, v, path, f)
	case reflect.Interface:
		d.decodeFree(n, v, path)
	case reflect.Bool:
		if n.Kind != Bool {
			d.mismatch(n, path, "true or false, without quotes")
			return
		}
		v.SetBool(strings.EqualFold(n.Text, "true"))
	case reflect.String:
		switch {
		case n.Kind == Null || n.Kind >= List:
			d.mismatch(n, path, "a single value")
		case f.fold:
			v.SetString(strings.ToLower(strings.TrimSpace(n.Text)))
		default:
			v.SetString(n.Text)
		}
	default:
		d.decodeNumber(n, v, path)
	}
}

// decodeNumber reads decimal digits, quoted or not. A leading zero is refused
// because YAML versions disagree on whether it means octal.
func (d *Decoder) decodeNumber(n *Node, v reflect.Value, path *Path) {
	text := strings.TrimSuffix(strings.TrimSpace(n.Text), ".0") // as programs with only floats write it
	number, err := strconv.ParseInt(text, 10, 32)
	plain := err == nil && strconv.FormatInt(number, 10) == text
	switch {
	case v.Kind() == reflect.Uint16 && (!plain || number < 1 || v.OverflowUint(uint64(number))):
		d.mismatch(n, path, "one number from 1 to 65535 in plain digits")
	case v.Kind() == reflect.Uint16:
		v.SetUint(uint64(number))
	case !plain:
		d.mismatch(n, path, "a whole number in plain digits")
	default:
		v.SetInt(number)
	}
}

// members returns the entries of a map, without repeats.
func (d *Decoder) members(n *Node, path *Path) []*Node {
	if key, _, glued := strings.Cut(n.Text, ":"); n.Kind == String && glued && !strings.ContainsAny(key, ". /") && !strings.Contains(n.Text, "://") {
		d.Fail(path, n.At, "expected a map, found the text "+Quote(n.Text)+"; "+spaceAfterColon)
		return nil
	}
	if n.Kind != Map {
		d.mismatch(n, path, `a map ("key: value" lines, or {} for none)`)
		return nil
	}
	first := make(map[string]*Node, len(n.Items))
	return slices.DeleteFunc(slices.Clone(n.Items), func(item *Node) bool {
		earlier, repeated := first[item.Key]
		if repeated {
			d.Fail(path.Key(item.Key), item.KeyAt, fmt.Sprintf("duplicate key, first used on line %d; merge the two or rename one", earlier.KeyAt.Line))
		} else {
			first[item.Key] = item
		}
		return repeated
	})
}

func (d *Decoder) decodeMap(n *Node, v reflect.Value, path *Path, f field) {
	for _, item := range d.members(n, path) {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(item, value, path.Key(item.Key), f)
		v.SetMapIndex(reflect.ValueOf(item.Key), value)
	}
}

// unwrap returns x from {key: x}, or nil after reporting anything else.
func (d *Decoder) unwrap(n *Node, key string, path *Path) *Node {
	if n.Kind == Map && len(n.Items) == 1 && n.Items[0].Key == key {
		return n.Items[0]
	}
	for _, item := range n.Items {
		if n.Kind == Map && item.Key != key {
			d.Fail(path, item.KeyAt, fmt.Sprintf("unknown key %s; only %q belongs here, with everything else indented under it", Quote(item.Key), key))
			return nil
		}
	}
	d.mismatch(n, path, fmt.Sprintf("a map with the one key %q", key))
	return nil
}

func (d *Decoder) decodeList(n *Node, v reflect.Value, path *Path, f field) {
	if f.anyOf && n.Kind < List {
		d.decodeOne(n, v, path)
		return
	}
	if f.anyOf {
		if n = d.unwrap(n, "any", path); n == nil {
			return
		}
		if path = path.Key("any"); n.Kind == List && len(n.Items) == 0 {
			d.Fail(path, n.At, "is empty; list at least one pattern")
		}
	}
	if n.Kind != List {
		d.mismatch(n, path, `a list ("- item" lines, or [] for none)`)
		return
	}
	for i, item := range n.Items {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		at := path.Index(i)
		if f.wrap != "" {
			item, at = d.unwrap(item, f.wrap, at), at.Key(f.wrap)
			if item == nil {
				continue
			}
		}
		d.decode(item, v.Index(i), at, field{})
	}
}

func (d *Decoder) decodeOne(n *Node, list reflect.Value, path *Path) {
	list.Set(reflect.MakeSlice(list.Type(), 1, 1))
	d.decode(n, list.Index(0), path, field{})
}

func (d *Decoder) decodeStruct(n *Node, v reflect.Value, path *Path) {
	fields := fieldsOf(v.Type())
	if fields[0].bare && n.Kind == String {
		d.decode(n, v.Field(0), path, fields[0])
		return
	}
	for _, item := range d.members(n, path) {
		at := path.Key(item.Key)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == item.Key || f.one != "" && f.one == item.Key })
		switch {
		case i < 0:
			d.unknownKey(item, v.Type(), at)
		case item.Key == fields[i].name:
			d.decode(item, v.Field(i), at, fields[i])
		case n.member(fields[i].name) != nil:
			d.Warn(at, item.KeyAt, fmt.Sprintf("is ignored because %s is set too; keep one", fields[i].name))
		case item.Kind == List:
			d.Fail(at, item.At, fmt.Sprintf("takes one value; for a list, write %s", fields[i].name))
		default:
			d.decodeOne(item, v.Field(i), at)
		}
	}
}

func (d *Decoder) unknownKey(item *Node, owner reflect.Type, path *Path) {
	switch old, retired := d.Retired[owner.Name()+"."+item.Key]; {
	case old.Ignored:
		d.Warn(path, item.KeyAt, old.Advice)
	case retired:
		d.Fail(path, item.KeyAt, old.Advice)
	case !d.Full():
		var known []string
		for _, f := range fieldsOf(owner) {
			if f.one != "" {
				known = append(known, f.one)
			}
			known = append(known, f.name)
		}
		advice := "check its indentation, or remove it. The keys here are " + strings.Join(known, ", ")
		if near := Nearest(item.Key, known); near != "" {
			advice = fmt.Sprintf("did you mean %q?", near)
		}
		if key, _, glued := strings.Cut(item.Key, ":"); glued && slices.Contains(known, key) {
			advice = spaceAfterColon
		}
		if slices.Contains(d.Tolerant, owner.Name()) {
			d.Warn(path, item.KeyAt, "unknown key, which is ignored; "+advice)
			return
		}
		d.Fail(path, item.KeyAt, "unknown key; "+advice)
	}
}

// decodeFree reads a value that has no schema into what encoding/json would use, with exact numbers.
func (d *Decoder) decodeFree(n *Node, v reflect.Value, path *Path) {
	var value any
	switch n.Kind {
	case Null:
		return
	case Bool:
		value = strings.EqualFold(n.Text, "true")
	case String:
		value = n.Text
	case Number:
		if !isJSONNumber(n.Text) {
			d.mismatch(n, path, "a decimal number or quoted text")
		}
		value = json.Number(n.Text)
	case List:
		list := []any{}
		d.decode(n, reflect.ValueOf(&list).Elem(), path, field{})
		value = list
	case Map:
		members := map[string]any{}
		d.decode(n, reflect.ValueOf(members), path, field{})
		value = members
	}
	v.Set(reflect.ValueOf(value))
}
