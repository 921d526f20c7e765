package engine

import "github.com/reckon-dev/reckon/events"

// savedDataObjects keeps a checkpoint's list of them near the size of its other parts.
const savedDataObjects = 48

func (f *folder) dataToSave() (saved []events.SavedObject) {
	for entry := range f.Objects.in(events.Local) {
		if entry.UID != "" && !entry.Deleting && !isJob(entry.Object) && entry.holdsData() && len(saved) < savedDataObjects {
			saved = append(saved, events.SavedObject{Object: entry.Object, UID: entry.UID, Resource: entry.Resource, Retain: entry.Retain})
		}
	}
	return saved
}

// restoreData puts back in the inventory what the search by stamp has not found. If it is gone, a run then asks before it makes another.
func (f *folder) restoreData(saved []events.SavedObject) {
	for _, object := range saved {
		if known := f.Objects.Get(object.Object); known == nil || known.UID == "" {
			f.Objects.put(&Entry{Object: object.Object, UID: object.UID, Resource: object.Resource, Retain: object.Retain, Confirm: !object.Retain})
		}
	}
}
