package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reckon-dev/reckon/internal/output"
)

const variableAnnotation = "reckon-variable"

// fromEnvironment lets a variable stand in for a flag that is not given. It is
// not made the flag's default, because help would print a secret.
func fromEnvironment(cmd *cobra.Command, name, variable string) {
	flag := cmd.Flags().Lookup(name)
	flag.Usage += " ($" + variable + ")"
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[variableAnnotation] = []string{variable}
}

func readEnvironment(flags *pflag.FlagSet) error {
	var problems []error
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if err := flag.Value.Set(value); err != nil {
					problems = append(problems, fmt.Errorf("$%s: %w", variable, err))
				}
			}
		}
	})
	return errors.Join(problems...)
}

// completeFlag offers fixed values for a flag.
func completeFlag(cmd *cobra.Command, name string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// addOutputFlag adds -o.
func addOutputFlag(cmd *cobra.Command) *output.Format {
	format := new(output.Format)
	cmd.Flags().VarP(format, "output", "o", "write json, yaml or jsonl")
	completeFlag(cmd, "output", string(output.JSON), string(output.YAML), string(output.JSONLines))
	return format
}

// addOutputFlagWith adds -o for a command that has one more format, of its own.
func addOutputFlagWith(cmd *cobra.Command, own output.Format) *output.Format {
	f := &formatFlag{own: own}
	cmd.Flags().VarP(f, "output", "o", "write json, yaml, jsonl or "+string(own))
	completeFlag(cmd, "output", string(output.JSON), string(output.YAML), string(output.JSONLines), string(own))
	return &f.Format
}

type formatFlag struct {
	output.Format
	own output.Format
}

func (f *formatFlag) Set(value string) error {
	if output.Format(value) == f.own {
		f.Format = f.own
	} else if f.Format.Set(value) != nil {
		return errors.New("choose json, yaml, jsonl or " + string(f.own))
	}
	return nil
}

// timeoutFlag bounds a wait.
type timeoutFlag struct{ limit time.Duration }

// addTimeoutFlag adds --timeout.
func addTimeoutFlag(cmd *cobra.Command, byDefault time.Duration) *timeoutFlag {
	f := &timeoutFlag{}
	cmd.Flags().DurationVar(&f.limit, "timeout", byDefault, "how long to wait, such as 30s or 5m; 0 is for ever")
	return f
}

// wait calls do within the timeout. If that runs out, the error names what was
// waited for and has the exit code of an expired wait.
func (f *timeoutFlag) wait(ctx context.Context, what string, do func(context.Context) error) error {
	switch {
	case f.limit < 0:
		return fmt.Errorf("--timeout is %s; it cannot be negative", f.limit)
	case f.limit == 0:
		return do(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, f.limit)
	defer cancel()
	err := do(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return expired(fmt.Errorf("waited %s for %s", f.limit, what))
	}
	return err
}

// logFlags shape the log of a command that keeps running.
type logFlags struct{ level, format string }

// addLogFlags adds --log-level and --log-format.
func addLogFlags(cmd *cobra.Command) *logFlags {
	f := &logFlags{}
	cmd.Flags().StringVar(&f.level, "log-level", "info", "lowest `level` to log: debug, info, warn or error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "log `format`: text or json")
	fromEnvironment(cmd, "log-level", "RECKON_LOG_LEVEL")
	fromEnvironment(cmd, "log-format", "RECKON_LOG_FORMAT")
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
	completeFlag(cmd, "log-format", "text", "json")
	return f
}

// logger writes to the command's standard error.
func (f *logFlags) logger(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, fmt.Errorf("--log-level is %q; choose debug, info, warn or error", f.level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q; choose text or json", f.format)
	}
}
func followIsWatch(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "follow" {
		return "watch"
	}
	return pflag.NormalizedName(name)
}
