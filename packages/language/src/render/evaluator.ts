import type { Json } from '@trueup/shared/json';
import type { Condition, Templated, Vars } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { printable } from '../site/wording.ts';
import { nameQuestion, type ScopeAnswer } from '../templates/scope.ts';
import type { TemplateSet } from '../templates/template-set.ts';
import { kindOf } from '../templates/values/data.ts';
import type { Memo } from './memo.ts';
import { errorFrom, inheritedFrom, isWaiting, partOf, type TracedAnswer, type TracedScope } from './traced.ts';

/**
 * A value that is rendered only as far as it is read. So a list of users that holds secrets can still name resources,
 * and a var that fails harms only its readers.
 */
export type Binding = (path: readonly string[]) => TracedAnswer;

const plainName = /^\{\{\s*(?!(?:true|false|none)\b)([a-z_]\w*(?:\.\w+)*)\s*\}\}$/i;

export function withName(scope: TracedScope, name: string, binding: Binding): TracedScope {
  return {
    ask: (question) =>
      question.kind === 'name' && question.name === name ? binding(question.path) : scope.ask(question),
  };
}

function once(compute: () => TracedAnswer): () => TracedAnswer {
  let answer: TracedAnswer | undefined;
  return () => {
    answer ??= compute();
    return answer;
  };
}

/** The parts that fail are null in the whole, whose shape is known all the same. */
export function composed(children: ReadonlyMap<string, Binding>, shape: 'list' | 'map'): Binding {
  const whole = once(() => {
    const parts = [...children.values()].map((child) => child([]));
    const values = parts.map(({ value = null }) => value);
    const entries = [...children.keys()].map((key, index) => [key, values[index]]);
    return { value: shape === 'list' ? values : Object.fromEntries(entries), ...inheritedFrom(parts) };
  });
  return ([key, ...rest]) => {
    if (key === undefined) return whole();
    const fromEnd = shape === 'list' && key.startsWith('-');
    return children.get(fromEnd ? String(children.size + Number(key)) : key)?.(rest) ?? {};
  };
}

function weightOf(value: Json | undefined): number {
  if (typeof value === 'string') return value.length;
  // Parts are mostly shared with the inputs, so only the first level counts.
  return typeof value === 'object' && value !== null ? Object.keys(value).length * 100 : 0;
}

/** Renders a site's values, and remembers each template's results by what it read. */
export class Evaluator {
  constructor(
    private readonly templates: TemplateSet,
    private readonly memo: Memo,
  ) {}

  bind(templated: Templated, scope: TracedScope): Binding {
    if (templated.kind === 'literal') return (path) => partOf({ value: templated.value }, path);
    if (templated.kind === 'template') return this.bindTemplate(templated, scope);
    const entries = templated.kind === 'map' ? templated.entries : [...templated.items.entries()];
    return composed(new Map(entries.map(([key, each]) => [String(key), this.bind(each, scope)])), templated.kind);
  }

  value(templated: Templated, scope: TracedScope): TracedAnswer {
    return templated.kind === 'literal' ? { value: templated.value } : this.bind(templated, scope)([]);
  }

  /** Each var sees those before it. */
  withVars(outer: TracedScope, vars: Vars): TracedScope {
    return vars.reduce((scope, [name, templated]) => withName(scope, name, this.bind(templated, scope)), outer);
  }

  /** `owner` stands for the file in the memo. */
  file(name: string, owner: object, place: Place, scope: TracedScope): TracedAnswer {
    return this.remembered(owner, scope, (recorder) => this.templates.renderFile(name, place, recorder));
  }

  /** Its value is a boolean, unless it is waiting. */
  condition(condition: Condition, scope: TracedScope): TracedAnswer {
    const { source, place } = condition;
    const answer = this.remembered(condition, scope, (recorder) => this.templates.evaluate(source, place, recorder));
    if (answer.failure && !isWaiting(answer.failure)) throw errorFrom(answer.failure, place);
    if (answer.failure || typeof answer.value === 'boolean') return answer;
    const fix = typeof answer.value === 'object' ? 'Compare it, as in "| length > 0".' : 'Add "| bool", or compare it.';
    const message = `${printable(source)} must give true or false, not ${kindOf(answer.value)}. ${fix}`;
    throw errorFrom({ kind: 'error', message }, place);
  }

  /** Stops at the first that doesn't hold, which may be guarding the next. */
  conditions(conditions: Condition[], scope: TracedScope): TracedAnswer {
    const answers: TracedAnswer[] = [];
    for (const condition of conditions) {
      const answer = this.condition(condition, scope);
      answers.push(answer);
      if (answer.value !== true) break;
    }
    return { value: answers.at(-1)?.value ?? true, ...inheritedFrom(answers) };
  }

  private bindTemplate(template: Templated & { kind: 'template' }, scope: TracedScope): Binding {
    const { source, place } = template;
    const whole = once(() =>
      this.remembered(template, scope, (inner) => this.templates.renderText(source, place, inner)),
    );
    const [name, ...keys] = plainName.exec(source)?.[1]?.split('.') ?? [];
    if (name === undefined) return (path) => partOf(whole(), path);
    // Another name for a value is as lazy as that value. If it names nothing, the engine words the error.
    return (path) => {
      const answer = scope.ask(nameQuestion(name, [...keys, ...path]));
      return answer.value === undefined && !answer.failure && path.length === 0 ? whole() : answer;
    };
  }

  private remembered(owner: object, scope: TracedScope, render: (scope: TracedScope) => ScopeAnswer): TracedAnswer {
    return this.memo.recall(owner, scope, (recorder) => {
      const answer = render(recorder);
      const storeKeys = [...new Set(recorder.trace.flatMap((each) => each.answer.storeKeys ?? []))];
      return { result: storeKeys.length > 0 ? { ...answer, storeKeys } : answer, weight: weightOf(answer.value) };
    });
  }
}
