import path from 'node:path';
import type { Question, Scope, ScopeAnswer } from '@trueup/language/templates/scope';
import { describeFailure } from '@trueup/language/templates/scope';
import { TemplateSet } from '@trueup/language/templates/template-set';
import { place, scopeOf } from '@trueup/language/templates/template-set.fixture';
import { canonicalJson } from '@trueup/shared/json';
import { firstLevel } from '@trueup/shared/level';
import type { GeneratedCase } from '../support/template-generator.ts';

type Engine = new (
  files: Map<string, { file: string; source: string }>,
  level: number,
) => Pick<TemplateSet, 'renderText' | 'renderFile'> & { close?(): void };

export async function releasedEngine(folder: string): Promise<Engine> {
  return (await import(path.join(folder, 'packages/shared/src/templates/template-set.ts'))).TemplateSet;
}

/** All that the compiler gets to see of a render. */
function outcomeOf(Engine: Engine, { source, files, names }: GeneratedCase, asFile: boolean, marksSecrets = true) {
  const sources = Object.entries(asFile ? { ...files, main: source } : files);
  const templates = new Engine(
    new Map(sources.map(([name, text]) => [name, { file: `templates/${name}`, source: text }])),
    firstLevel,
  );
  const asked = new Set<string>();
  const scope: Scope = {
    ask(question: Question): ScopeAnswer {
      const isPending = question.kind === 'name' && question.name === 'store' && question.path[0] === 'unset';
      const answer = isPending
        ? { failure: { kind: 'pending' as const, message: 'It waits.' } }
        : scopeOf(names).ask(question);
      asked.add(question.kind === 'fleet' ? canonicalJson([question.target, answer]) : question.key);
      return marksSecrets ? answer : { ...answer, sensitive: false };
    },
  };
  const { value, failure, sensitive } = asFile
    ? templates.renderFile('main', place, scope)
    : templates.renderText(source, place, scope);
  templates.close?.();
  return { value, failure, sensitive: sensitive === true, asked: [...asked] };
}

/** The release's template library worded these failures, so only their places are compared. */
const libraryWords = /^This template failed|Syntax error|Invalid operation|ran out of memory/;
/** For these, it named only the template that it had started from, or the last tag that it knew of. */
const inexactPlace = /at or after this line|Unknown block|recursion limit|ran out of memory/;
/** The release could not pass a whole number between 2^53 and 2^64 to a filter or one past 2^31 to range(), or read a very long sum. */
const liftedLimits = /can't be represented as a JavaScript number|number to isize|exceeds maximum recursion/;
/** In a revision of the release, a power that shows its last digit is refused, as docs/upgrading.md says. */
const doubtfulPower = /^The result depends on the last digit/;

/** Says whether the release rendered the case, and how this commit differs from it, if it does. */
export function compareWith(Released: Engine, generated: GeneratedCase, asFile: boolean) {
  const [then, now] = [outcomeOf(Released, generated, asFile), outcomeOf(TemplateSet, generated, asFile)];
  const verdict = (isSame: boolean) => ({ rendered: !then.failure, difference: isSame ? undefined : { then, now } });
  if (doubtfulPower.test(now.failure?.message ?? '')) return { rendered: false, difference: undefined };
  if (!then.failure) return verdict(canonicalJson(then) === canonicalJson(now));
  if (then.sensitive && now.failure && (!now.sensitive || /hunter2/i.test(describeFailure(now.failure))))
    return verdict(false);
  // A secret hides the cause, which is needed here.
  const words = describeFailure(
    (then.sensitive && outcomeOf(Released, generated, asFile, false).failure) || then.failure,
  );
  if (!libraryWords.test(words)) return verdict(canonicalJson(then) === canonicalJson(now));
  if (liftedLimits.test(words)) return verdict(true);
  const [before, after] = [then.failure.place, now.failure?.place];
  if (!before || !after) return verdict(false);
  // The release put a failure of {% call %} at the end of its body.
  const source =
    after.file === 'site.yaml' ? generated.source : (generated.files[after.file.slice(10)] ?? generated.source);
  const isAtCall = source
    .split('\n')
    [after.line - (asFile || after.file !== place.file ? 1 : place.line)]?.includes(' call');
  return verdict(inexactPlace.test(words) || isAtCall || canonicalJson(before) === canonicalJson(after));
}
