// How templates work. `syntax/` parses a source into a tree of tags and expressions, and `run/` interprets that tree,
// for files, inline strings and conditions alike. `values/` says how values print, compare and add up, and
// `operations/` has the filters, tests and methods, as pure functions of JSON. A template learns of the world only by
// asking its `Scope`, one path at a time: that is how the compiler knows what each one read, and whether it read a
// secret. Templates are untrusted, so every look-up goes through own keys or a Map, and each render has a `Budget`.
// `inspect.ts` reads the same tree without running it, for `validate`. What a release rendered must render the same
// for good, oddities included: docs/templates.md lists them, and test/upgrade/templates.test.ts compares.
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '@trueup/shared/errors';
import { firstLevel } from '@trueup/shared/level';
import type { SiteTemplate } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import type { Template } from './run/evaluator.ts';
import { Interpreter } from './run/interpreter.ts';
import { failureOf } from './run/steps.ts';
import { type Failure, RenderStopped, type Scope, type ScopeAnswer, withoutDetail } from './scope.ts';
import { type DataNames, dataNames } from './syntax/names.ts';
import { type ParsedTemplate, parseCondition, parseTemplate } from './syntax/parse-template.ts';
import { TemplateSyntaxError } from './syntax/tokens.ts';
import { Powers } from './values/power.ts';

type Form = 'template' | 'expression';

interface Inline {
  template: Template;
  names: DataNames;
}

interface ParsedFiles {
  /** By path below templates/. A file with bad syntax fails only the templates that use it. */
  templates: Map<string, Template | Failure>;
  /** Files see each other's names, so they must agree on these. */
  names: DataNames;
}

/** The templates of one site. Nothing is parsed before a render needs it. */
export class TemplateSet {
  private readonly inline: Record<Form, Map<string, Inline | TemplateSyntaxError>> = {
    template: new Map(),
    expression: new Map(),
  };
  private parsed: ParsedFiles | undefined;

  /** `files` are by path below templates/, and `level` is the site's. */
  constructor(
    private readonly files: ReadonlyMap<string, SiteTemplate>,
    private readonly level: number,
  ) {}

  /** A source that is exactly one `{{ … }}` keeps its value's type. */
  renderText(source: string, place: Place, scope: Scope): ScopeAnswer {
    return this.renderInline('template', source, place, scope);
  }

  /** An expression without braces. */
  evaluate(source: string, place: Place, scope: Scope): ScopeAnswer {
    return this.renderInline('expression', source, place, scope);
  }

  /** `name` is a key of the files. */
  renderFile(name: string, place: Place, scope: Scope): ScopeAnswer {
    const { templates, names } = this.parsedFiles();
    const found = templates.get(findTemplate(this.files, name, undefined) ?? name);
    if (found && 'body' in found) return this.render(found, names, place, scope);
    return {
      failure: found ?? { kind: 'error', message: `The template "${name}" was not found.`, place },
      sensitive: false,
    };
  }

  private renderInline(form: Form, source: string, place: Place, scope: Scope): ScopeAnswer {
    let inline = this.inline[form].get(source);
    if (inline === undefined) {
      inline = this.parseInline(form, source);
      this.inline[form].set(source, inline);
    }
    if (!(inline instanceof TemplateSyntaxError)) return this.render(inline.template, inline.names, place, scope);
    return {
      failure: { kind: 'error', message: inline.message, place: { ...place, line: place.line + inline.line - 1 } },
    };
  }

  private render(template: Template, names: DataNames, place: Place, scope: Scope): ScopeAnswer {
    const powers = new Powers(this.level > firstLevel ? 'nearest' : 0);
    const answer = this.run(template, names, place, scope, powers);
    for (let trial = 1; trial < powers.trials; trial++) {
      const other = this.run(template, names, place, scope, new Powers(trial));
      if (isDeepStrictEqual(answer, other)) continue;
      const message = 'The result depends on the last digit of a "**" of floats. Apply the site again to settle it.';
      const at = template.file === undefined ? place : { file: template.file, line: 1, column: 1 };
      return {
        failure: { kind: 'error', message, place: at },
        sensitive: Boolean(answer.sensitive || other.sensitive),
      };
    }
    return answer;
  }

  private run(template: Template, names: DataNames, place: Place, scope: Scope, powers: Powers): ScopeAnswer {
    const interpreter = new Interpreter(template, scope, place, names, powers, this.load);
    try {
      return { value: interpreter.render(), sensitive: interpreter.sensitive };
    } catch (error) {
      const [failure, { sensitive }] = [failureOf(error), interpreter];
      return { failure: { place: interpreter.place(), ...(sensitive ? withoutDetail(failure) : failure) }, sensitive };
    }
  }

  private readonly load = (name: string, from: string | undefined): Template | undefined => {
    const found = this.parsedFiles().templates.get(findTemplate(this.files, name, from) ?? name);
    if (found && !('body' in found)) throw new RenderStopped(found);
    return found;
  };

  private parseInline(form: Form, source: string): Inline | TemplateSyntaxError {
    const parsed = parse(form, source);
    if (parsed instanceof TemplateSyntaxError) return parsed;
    const names = parsed.tags.some((tag) => 'template' in tag) ? this.parsedFiles().names : dataNames(parsed.tags);
    return { template: { file: undefined, ...parsed }, names };
  }

  private parsedFiles(): ParsedFiles {
    if (this.parsed) return this.parsed;
    const templates: ParsedFiles['templates'] = new Map();
    for (const [name, { file, source }] of this.files) {
      const parsed = parse('template', source);
      if (!(parsed instanceof TemplateSyntaxError)) templates.set(name, { file, ...parsed });
      else
        templates.set(name, { kind: 'error', message: parsed.message, place: { file, line: parsed.line, column: 1 } });
    }
    const names = dataNames([...templates.values()].flatMap((each) => ('tags' in each ? each.tags : [])));
    this.parsed = { templates, names };
    return this.parsed;
  }
}

/** What `{% include %}` means by a name: a path below templates/, or else one beside the file that includes it. */
export function findTemplate(
  files: ReadonlyMap<string, SiteTemplate>,
  name: string,
  from: string | undefined,
): string | undefined {
  if (files.has(name)) return name;
  const beside = path.posix.join(path.posix.dirname(from ?? '.'), name);
  return [beside, name].map((each) => each.replace(/^templates\//, '')).find((each) => files.has(each));
}

export function parse(form: Form, source: string): ParsedTemplate | TemplateSyntaxError {
  try {
    return form === 'template' ? parseTemplate(source) : parseCondition(source);
  } catch (error) {
    return error instanceof TemplateSyntaxError ? error : new TemplateSyntaxError(messageOf(error), 1);
  }
}
