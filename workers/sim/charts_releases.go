package sim

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (modelHelm) ReadRelease(_ context.Context, secret kube.Object, _ charts.Values) (release charts.Release, err error) {
	err = json.Unmarshal(kube.SecretData(secret)["release"], &release)
	return release, err
}

func (modelHelm) WriteRelease(_ context.Context, release charts.Release, _ []byte) ([]byte, error) {
	secret := manifestOf("v1", "Secret", charts.ReleaseSecretName(release.Name, release.Revision), tree{"data": tree{"release": kube.Encode(release)}})
	kube.MapAt(secret, "metadata")["labels"] = tree{
		charts.LabelOwner: charts.OwnerHelm, charts.LabelName: release.Name, charts.LabelStatus: release.Status, charts.LabelVersion: strconv.Itoa(release.Revision),
	}
	return kube.Encode(secret), nil
}

// dropRefusedReleases deletes Helm's Secrets where an instance asks for other values than those of the release that its predecessor handed back.
// The objects are then adopted as any others are.
func (s *simulation) dropRefusedReleases(l *life) (helped bool) {
	for _, release := range s.reader.state(l.instance).Releases {
		i := slices.IndexFunc(release.Renders, func(render *engine.ChartRender) bool {
			return render.Failure.Reason == events.Reason(charts.InvalidRelease)
		})
		for _, site := range s.sites {
			for _, object := range site.Objects() {
				isHelms := object.Key.Kind == "Secret" && object.Labels[charts.LabelOwner] == charts.OwnerHelm
				if i >= 0 && site.name == release.Target && isHelms && object.Labels[charts.LabelName] == release.Renders[i].Release {
					s.user(site).Remove(object, metav1.DeletePropagationBackground)
					helped = true
				}
			}
		}
	}
	if helped {
		delete(l.helped, events.ActionRetry)
	}
	return helped
}
