package schema

import (
	"encoding/json"
	"maps"
	"slices"
)

// An Object is a JSON object that keeps its order, which is the order in which a model writes fields.
type Object []member

type member struct {
	key   string
	value any
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

func (o Object) get(key string) any {
	if i := o.index(key); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o *Object) set(key string, value any) {
	if i := o.index(key); i >= 0 {
		(*o)[i].value = value
	} else {
		*o = append(*o, member{key, value})
	}
}

// MarshalJSON writes the members in order.
func (o Object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, m := range o {
		key, _ := json.Marshal(m.key) // A string always encodes.
		value, err := json.Marshal(m.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, key...), ':'), value...)
	}
	return append(text, '}'), nil
}

// parseObject keeps each value's text, and so the order inside it.
func parseObject(text string) (Object, error) {
	var values map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &values); err != nil {
		return nil, err
	}
	var object Object
	for _, key := range slices.Sorted(maps.Keys(values)) {
		object.set(key, values[key])
	}
	return object, nil
}
