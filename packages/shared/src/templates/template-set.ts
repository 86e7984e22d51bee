import path from 'node:path';
import type { Environment } from 'minijinja-js';
import { messageOf } from '../errors.ts';
import type { Json } from '../json.ts';
import { limits } from '../limits.ts';
import type { SiteTemplate } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { type CallSite, Instrumenter, isSingleExpression, mutatedNames } from './instrument.ts';
import { createEnvironment, discardEngine, engineInstance } from './minijinja.ts';
import { isTag, type ParsedTemplate, parseCondition, parseTemplate, referencesFile } from './parse-template.ts';
import { markers, Rendering, tooMuchOutput } from './rendering.ts';
import { RenderStopped } from './run-steps.ts';
import { type Answer, type Failure, type Scope, withoutDetail } from './scope.ts';
import { TemplateSyntaxError } from './tokens.ts';
import { asText } from './values.ts';

/** The engine escapes HTML or JSON when a name ends as such a file's does, so no name that it sees may. */
const engineName = (name: string): string => `${name}!`;

type Prepared = { source: string; single: boolean; usesFiles: boolean } | TemplateSyntaxError;

interface Level {
  environment: Environment;
  /** The engine's names for the inline templates that it has. */
  inline: Map<Prepared, string>;
  hasFiles: boolean;
}

/** The templates of one site. Nothing is parsed, and no WASM is loaded, before the first render. */
export class TemplateSet {
  private readonly sites: CallSite[] = [];
  private readonly inline = { template: new Map<string, Prepared>(), expression: new Map<string, Prepared>() };
  private readonly unusable = new Map<string, Failure>();
  /** Renders nest: a name may be a variable that is itself a template. */
  private readonly renderings: Rendering[] = [];
  private engine: { instance: object; levels: Level[] } | undefined;
  private rewritten: Map<string, string> | undefined;
  private mutated: string[] = [];

  /** By path below templates/. */
  constructor(private readonly files: ReadonlyMap<string, SiteTemplate>) {}

  /** A source that is exactly one `{{ … }}` keeps its value's type. */
  renderText(source: string, place: Place, scope: Scope): Answer {
    return this.renderInline('template', source, place, scope);
  }

  /** An expression without braces. */
  evaluate(source: string, place: Place, scope: Scope): Answer {
    return this.renderInline('expression', source, place, scope);
  }

  renderFile(name: string, place: Place, scope: Scope): Answer {
    return this.render(place, scope, false, (level) => {
      this.addFiles(level);
      const failure = this.files.has(name) ? this.unusable.get(name) : noSuchTemplate(name);
      if (failure) throw new RenderStopped(failure);
      return level.environment.renderTemplate(engineName(name), {});
    });
  }

  /** Frees the WASM memory that the templates hold. */
  close(): void {
    const levels = this.engine && this.engine.instance === engineInstance() ? this.engine.levels : [];
    for (const level of levels) level?.environment.free();
    this.engine = undefined;
  }

  private renderInline(form: 'template' | 'expression', source: string, place: Place, scope: Scope): Answer {
    const prepared = this.inline[form].get(source) ?? this.prepare(form, source);
    this.inline[form].set(source, prepared);
    if (prepared instanceof TemplateSyntaxError) {
      const at = { ...place, line: place.line + prepared.line - 1 };
      return { failure: { kind: 'error', message: prepared.message, place: at } };
    }
    return this.render(place, scope, prepared.single, (level) => {
      if (prepared.usesFiles) this.addFiles(level);
      const name = level.inline.get(prepared) ?? `/inline-${level.inline.size}`;
      if (!level.inline.has(prepared)) level.environment.addTemplate(name, prepared.source);
      level.inline.set(prepared, name);
      return level.environment.renderTemplate(name, {});
    });
  }

  private prepare(form: 'template' | 'expression', source: string): Prepared {
    const parsed = parse(form === 'template' ? parseTemplate : parseCondition, source);
    if (parsed instanceof TemplateSyntaxError) return parsed;
    const usesFiles = parsed.some((piece) => isTag(piece) && referencesFile(piece));
    if (usesFiles) this.rewrittenFiles();
    const mutated = new Set([...(usesFiles ? this.mutated : []), ...mutatedNames(parsed)]);
    return {
      source: new Instrumenter(parsed, undefined, this.sites, mutated).source(),
      single: isSingleExpression(parsed),
      usesFiles,
    };
  }

  private render(place: Place, scope: Scope, single: boolean, run: (level: Level) => string): Answer {
    const rendering = new Rendering(scope, place, (names, from) => this.locate(names, from));
    this.renderings.push(rendering);
    let value: Json = null;
    try {
      value = run(this.level());
      if (value.length > limits.templateOutputChars) rendering.failure ??= tooMuchOutput;
    } catch (error) {
      const failure = this.engineFailure(error, rendering);
      rendering.failure ??= failure;
    }
    this.renderings.pop();
    const { failure, sensitive } = rendering;
    if (!failure) return { value: single ? rendering.result : value, sensitive };
    return { failure: { place, ...(sensitive ? withoutDetail(failure) : failure) }, sensitive };
  }

  private engineFailure(error: unknown, rendering: Rendering): Failure {
    if (error instanceof RenderStopped) return error.failure;
    const last = rendering.lastSite ? { place: rendering.placeOf(rendering.lastSite) } : {};
    if (error instanceof WebAssembly.RuntimeError || error instanceof RangeError) {
      discardEngine();
      return {
        kind: 'error',
        message: 'This template ran out of memory, or nests too deeply.',
        runaway: true,
        ...last,
      };
    }
    // Of a failure inside another template, the engine tells neither cause nor line.
    if (/^could not render (include|block)/.test(messageOf(error))) {
      const causes = 'an operator got values of the wrong type, or it loops or includes without end';
      return { kind: 'error', message: `This template failed at or after this line: ${causes}.`, ...last };
    }
    const { cause, name, line } = readEngineError(error);
    const place = rendering.placeOf({ file: this.files.get(name)?.file, line });
    if (cause.includes('out of fuel')) {
      return {
        kind: 'error',
        message: `This template takes more than ${limits.templateFuel} steps, the limit.`,
        runaway: true,
        place,
      };
    }
    return { kind: 'error', message: 'This template failed.', detail: cause, place };
  }

  private locate(names: Json, from: string | undefined): string {
    const wanted = (Array.isArray(names) ? names : [names]).map(asText);
    const name = wanted.map((each) => findTemplate(this.files, each, from)).find((each) => each !== undefined);
    const failure = this.unusable.get(name ?? '');
    if (failure) throw new RenderStopped(failure);
    return engineName(name ?? wanted.join());
  }

  /** An environment can't be entered twice, so each depth of nested renders has its own. */
  private level(): Level {
    const instance = engineInstance();
    if (this.engine?.instance !== instance) this.engine = { instance, levels: [] };
    const level = this.engine.levels[this.renderings.length] ?? this.createLevel();
    this.engine.levels[this.renderings.length] = level;
    return level;
  }

  private createLevel(): Level {
    const environment = createEnvironment();
    for (const [name, marker] of Object.entries(markers)) environment.addGlobal(name, marker);
    environment.addFilter('_run', (base: unknown, id: number, ...passed: unknown[]) => {
      const site = this.sites[id];
      return site && this.renderings.at(-1)?.call(site, base, passed);
    });
    return { environment, inline: new Map(), hasFiles: false };
  }

  private addFiles(level: Level): void {
    if (level.hasFiles) return;
    for (const [name, source] of this.rewrittenFiles()) {
      try {
        level.environment.addTemplate(engineName(name), source);
      } catch (error) {
        const { cause, line } = readEngineError(error);
        this.markUnusable(name, cause, line);
      }
    }
    level.hasFiles = true;
  }

  private rewrittenFiles(): Map<string, string> {
    if (this.rewritten) return this.rewritten;
    const usable: { name: string; file: string; parsed: ParsedTemplate }[] = [];
    for (const [name, { file, source }] of this.files) {
      const parsed = parse(parseTemplate, source);
      if (parsed instanceof TemplateSyntaxError) this.markUnusable(name, parsed.message, parsed.line);
      else usable.push({ name, file, parsed });
    }
    this.mutated = usable.flatMap(({ parsed }) => mutatedNames(parsed));
    const mutated = new Set(this.mutated);
    this.rewritten = new Map(
      usable.map(({ name, file, parsed }) => [name, new Instrumenter(parsed, file, this.sites, mutated).source()]),
    );
    return this.rewritten;
  }

  private markUnusable(name: string, message: string, line: number): void {
    const place = { file: this.files.get(name)?.file ?? name, line, column: 1 };
    this.unusable.set(name, { kind: 'error', message, place });
  }
}

/** What `{% include %}` means by a name: a path below templates/, or else one beside the file that includes it. */
export function findTemplate(
  files: ReadonlyMap<string, SiteTemplate>,
  name: string,
  from: string | undefined,
): string | undefined {
  const beside = path.posix.join(path.posix.dirname(from ?? '.'), name);
  return [name, beside, name]
    .map((each, index) => (index === 0 ? each : each.replace(/^templates\//, '')))
    .find((each) => files.has(each));
}

function noSuchTemplate(name: string): Failure {
  return { kind: 'error', message: 'There is no such template.', detail: `The site has no templates/${name}.` };
}

function parse(read: (source: string) => ParsedTemplate, source: string): ParsedTemplate | TemplateSyntaxError {
  try {
    return read(source);
  } catch (error) {
    return error instanceof TemplateSyntaxError ? error : new TemplateSyntaxError(messageOf(error), 1);
  }
}

export function readEngineError(error: unknown): { cause: string; name: string; line: number } {
  const first = messageOf(error).split('\n', 1).join().replace('!"', '"');
  const [, cause = first, name = '', line = '1'] = /^(.*) \(in (.*?)!?:(\d+)\)$/.exec(first) ?? [];
  return { cause: `${cause.charAt(0).toUpperCase()}${cause.slice(1)}.`, name, line: Number(line) };
}
