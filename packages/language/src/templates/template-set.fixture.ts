import type { Json, JsonObject } from '@trueup/shared/json';
import { currentLevel } from '@trueup/shared/level';
import { formatPlace } from '../site/site-files.ts';
import { describeFailure, type Question, type Scope } from './scope.ts';
import { TemplateSet } from './template-set.ts';
import { descend } from './values/data.ts';

export const place = { file: 'site.yaml', line: 10, column: 5 };

export function scopeOf(names: JsonObject, asked: Question[] = []): Scope {
  return {
    ask(question) {
      asked.push(question);
      if (question.kind === 'secret') return { value: `hunter2-${question.name}`, sensitive: true };
      if (question.kind === 'fleet') return question.view(names.hosts as Json[]);
      const value = descend(names, [question.name, ...question.path]);
      return value === undefined ? {} : { value };
    },
  };
}

export function templatesOf(files: Record<string, string> = {}, level = currentLevel): TemplateSet {
  const entries = Object.entries(files).map(([name, source]) => [name, { file: `templates/${name}`, source }] as const);
  return new TemplateSet(new Map(entries), level);
}

/** The value, or a throw with the failure's place and words. */
export function render(source: string, names: JsonObject = {}, files: Record<string, string> = {}): Json | undefined {
  const { value, failure } = templatesOf(files).renderText(source, place, scopeOf(names));
  if (failure) throw new Error(`${formatPlace(failure.place ?? place)}  ${describeFailure(failure)}`);
  return value;
}
