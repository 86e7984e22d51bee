import path from 'node:path';
import { messageOf } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Environment } from 'minijinja-js';
import type { SiteTemplate } from '../site/site.ts';
import type { Place } from '../site/site-files.ts';
import { engineFailure, engineName, isTrap, readEngineError } from './engine-failure.ts';
import { type CallSite, Instrumenter, isSingleExpression, type Rewritten } from './instrument.ts';
import { createEnvironment, discardEngine, PerEngine, shedEngineMemory } from './minijinja.ts';
import { type HeldNames, heldNames } from './narrowing.ts';
import { isTag, type ParsedTemplate, parseCondition, parseTemplate, referencesFile } from './parse-template.ts';
import { markers, Rendering, tooMuchOutput } from './rendering.ts';
import { RenderStopped } from './run-steps.ts';
import { type Answer, type Failure, type Scope, withoutDetail } from './scope.ts';
import { TemplateSyntaxError } from './tokens.ts';
import { asText } from './values.ts';

interface Inline extends Rewritten {
  single: boolean;
  usesFiles: boolean;
}

/** An environment can't be entered twice, so each depth of nested renders has its own. */
interface Level {
  environment: Environment;
  /** The engine's names for the inline templates that it has. */
  inline: Map<Inline, string>;
  hasFiles: boolean;
}

type Form = 'template' | 'expression';

/** The templates of one site. Nothing is parsed, and no WASM is loaded, before a render needs it. */
export class TemplateSet {
  private readonly sites: CallSite[] = [];
  private readonly inline: Record<Form, Map<string, Inline | TemplateSyntaxError>> = {
    template: new Map(),
    expression: new Map(),
  };
  private readonly unusable = new Map<string, Failure>();
  /** Renders nest: a name may be a var that is itself a template. */
  private readonly renderings: Rendering[] = [];
  private readonly levels = new PerEngine(() => new Map<number, Level>());
  private rewritten: { sources: Map<string, string>; held: HeldNames } | undefined;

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

  /** `name` is a key of the files. */
  renderFile(name: string, place: Place, scope: Scope): Answer {
    return this.render(place, scope, false, () => {
      const { environment } = this.level(true);
      return environment.renderTemplate(this.locate(name, undefined), {});
    });
  }

  /** Frees the WASM memory that the templates hold, which nothing else does. */
  close(): void {
    for (const { environment } of this.levels.take()?.values() ?? []) environment.free();
  }

  private renderInline(form: Form, source: string, place: Place, scope: Scope): Answer {
    const inline = this.inline[form].get(source) ?? orSyntaxError(() => this.prepare(form, source));
    this.inline[form].set(source, inline);
    if (inline instanceof TemplateSyntaxError) {
      return {
        failure: { kind: 'error', message: inline.message, place: { ...place, line: place.line + inline.line - 1 } },
      };
    }
    return this.render(place, scope, inline.single, (rendering) => {
      const { plain } = inline;
      if (!plain) return this.renderInEngine(inline);
      return plain.map((each) => (typeof each === 'string' ? each : rendering.call(each, markers._outer, []))).join('');
    });
  }

  private renderInEngine(inline: Inline): string {
    const level = this.level(inline.usesFiles);
    const name = level.inline.get(inline) ?? `/inline-${level.inline.size}`;
    if (!level.inline.has(inline)) level.environment.addTemplate(name, inline.source);
    level.inline.set(inline, name);
    return level.environment.renderTemplate(name, {});
  }

  private prepare(form: Form, source: string): Inline {
    const parsed = form === 'template' ? parseTemplate(source) : parseCondition(source);
    const usesFiles = parsed.some((piece) => isTag(piece) && referencesFile(piece));
    // Templates that see each other's names must agree on which of them are held.
    const held = usesFiles ? this.rewrittenFiles().held : heldNames([parsed]);
    const rewritten = new Instrumenter(parsed, undefined, this.sites, held).rewrite();
    return { ...rewritten, single: isSingleExpression(parsed), usesFiles };
  }

  private render(place: Place, scope: Scope, single: boolean, run: (rendering: Rendering) => string): Answer {
    const rendering = new Rendering(scope, place, (names, from) => this.locate(names, from));
    this.renderings.push(rendering);
    let text = '';
    try {
      text = run(rendering);
      if (text.length > limits.templateOutputChars) rendering.failure ??= tooMuchOutput;
    } catch (error) {
      if (isTrap(error)) discardEngine();
      rendering.failure ??= this.failureOf(error, rendering);
    }
    this.renderings.pop();
    shedEngineMemory();
    const { failure, sensitive } = rendering;
    if (!failure) return { value: single ? rendering.result : text, sensitive };
    return { failure: { place, ...(sensitive ? withoutDetail(failure) : failure) }, sensitive };
  }

  private failureOf(error: unknown, rendering: Rendering): Failure {
    if (error instanceof RenderStopped) return error.failure;
    const { failure, at } = engineFailure(error);
    const where = at ? { file: this.files.get(at.name)?.file, line: at.line } : rendering.lastSite;
    return where ? { ...failure, place: rendering.placeOf(where) } : failure;
  }

  private locate(names: Json, from: string | undefined): string {
    const wanted = (Array.isArray(names) ? names : [names]).map(asText);
    const name = wanted.map((each) => findTemplate(this.files, each, from)).find((each) => each !== undefined);
    const failure = this.unusable.get(name ?? '');
    if (failure) throw new RenderStopped(failure);
    return engineName(name ?? wanted.join());
  }

  private level(needsFiles: boolean): Level {
    const [levels, depth] = [this.levels.get(), this.renderings.length];
    const level = levels.get(depth) ?? { environment: this.createEnvironment(), inline: new Map(), hasFiles: false };
    levels.set(depth, level);
    if (needsFiles && !level.hasFiles) this.addFiles(level);
    return level;
  }

  private createEnvironment(): Environment {
    const environment = createEnvironment();
    for (const [name, marker] of Object.entries(markers)) environment.addGlobal(name, marker);
    environment.addFilter('_run', (base: unknown, id: number, ...passed: unknown[]) => {
      const site = this.sites[id];
      return site && this.renderings.at(-1)?.call(site, base, passed);
    });
    return environment;
  }

  private addFiles(level: Level): void {
    for (const [name, source] of this.rewrittenFiles().sources) {
      try {
        level.environment.addTemplate(engineName(name), source);
      } catch (error) {
        if (isTrap(error)) throw error;
        const { cause, line } = readEngineError(error);
        this.markUnusable(name, new TemplateSyntaxError(cause, line));
      }
    }
    level.hasFiles = true;
  }

  private rewrittenFiles(): { sources: Map<string, string>; held: HeldNames } {
    if (this.rewritten) return this.rewritten;
    const usable: { name: string; file: string; parsed: ParsedTemplate }[] = [];
    for (const [name, { file, source }] of this.files) {
      const parsed = orSyntaxError(() => parseTemplate(source));
      if (parsed instanceof TemplateSyntaxError) this.markUnusable(name, parsed);
      else usable.push({ name, file, parsed });
    }
    const [held, sources] = [heldNames(usable.map(({ parsed }) => parsed)), new Map<string, string>()];
    for (const { name, file, parsed } of usable) {
      sources.set(name, new Instrumenter(parsed, file, this.sites, held).rewrite().source);
    }
    this.rewritten = { sources, held };
    return this.rewritten;
  }

  private markUnusable(name: string, { message, line }: TemplateSyntaxError): void {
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
  if (files.has(name)) return name;
  const beside = path.posix.join(path.posix.dirname(from ?? '.'), name);
  return [beside, name].map((each) => each.replace(/^templates\//, '')).find((each) => files.has(each));
}

function orSyntaxError<Result>(read: () => Result): Result | TemplateSyntaxError {
  try {
    return read();
  } catch (error) {
    return error instanceof TemplateSyntaxError ? error : new TemplateSyntaxError(messageOf(error), 1);
  }
}
