// Package docs holds Reckon's manual. Its only code is the tests that keep the pages' links whole.
package docs
