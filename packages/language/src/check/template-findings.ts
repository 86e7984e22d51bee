import { TrueupError } from '@trueup/shared/errors';
import { parseTarget } from '../inventory/targets.ts';
import { Conformer } from '../schema/conform.ts';
import { thingName } from '../schema/site-schema.ts';
import type { Site } from '../site/site.ts';
import type { Place, SiteProblem } from '../site/site-files.ts';
import { nearestName, quote } from '../site/wording.ts';
import { type Inspection, inspect } from '../templates/inspect.ts';
import { findTemplate } from '../templates/template-set.ts';
import type { WrittenTarget } from './check-inventory.ts';

export interface Read {
  name: string;
  path: string[];
  place: Place;
  /** Whether its template has branches, so that it may never be reached. */
  mayBeSkipped: boolean;
}

/** What is known of a template together with all that it includes. */
export interface Findings {
  problems: SiteProblem[];
  reads: Read[];
  /** Names of which it asks whether they are defined. */
  guarded: string[];
  /** The template itself, and then those that it includes. */
  sources: Source[];
}

export interface Source {
  text: string;
  start: Place;
  inspection: Inspection;
}

const branching = /\{%[-+]?\s*(if|for|macro|block)\b|\s(if|and|or)\s|\|\s*(ternary|default|d)\b/;

export function placeIn({ start }: Source, line: number): Place {
  return line === 1 ? start : { file: start.file, line: start.line + line - 1, column: 1 };
}

function faultOf({ kind, argument }: Inspection['lookUps'][number]): string | undefined {
  if (kind === 'secret') {
    const conformer = new Conformer();
    conformer.value(thingName, argument, ['name']);
    return conformer.faults[0] && `secret() ${conformer.faults[0].sentence}`;
  }
  try {
    parseTarget(argument);
    return undefined;
  } catch (error) {
    if (error instanceof TrueupError) return `fleet() needs a target. ${error.message}`;
    throw error;
  }
}

/** Inspects each template of a site once, however many resources use it. */
export class TemplateInspector {
  private readonly inspections = { template: new Map<string, Inspection>(), expression: new Map<string, Inspection>() };
  private readonly files = new Map<string, Findings>();
  /** Paths below templates/ that something names. */
  readonly reached = new Set<string>();
  /** The targets that calls of `fleet()` spell out. */
  readonly fleetTargets: WrittenTarget[] = [];

  constructor(private readonly site: Site) {}

  inline(text: string, form: 'template' | 'expression', start: Place): Findings {
    return this.withIncludes(this.source(text, form, start));
  }

  file(name: string): Findings {
    const findings = this.files.get(name) ?? this.withIncludes(this.fileSource(name));
    this.files.set(name, findings);
    return findings;
  }

  private source(text: string, form: 'template' | 'expression', start: Place): Source {
    const inspection = this.inspections[form].get(text) ?? inspect(text, form);
    this.inspections[form].set(text, inspection);
    return { text, start, inspection };
  }

  private fileSource(name: string): Source {
    const { file = name, source = '' } = this.site.templates.get(name) ?? {};
    this.reached.add(name);
    return this.source(source, 'template', { file, line: 1, column: 1 });
  }

  private withIncludes(root: Source): Findings {
    const { templates } = this.site;
    const problems: SiteProblem[] = [];
    const sources = new Map([[root.start.file, root]]);
    for (const source of sources.values()) {
      const report = (line: number, message: string): number => problems.push({ ...placeIn(source, line), message });
      for (const { line, message } of source.inspection.problems) report(line, message);
      for (const lookUp of source.inspection.lookUps) {
        const fault = faultOf(lookUp);
        if (fault !== undefined) report(lookUp.line, fault);
        else if (lookUp.kind === 'fleet') {
          this.fleetTargets.push({ target: parseTarget(lookUp.argument), place: placeIn(source, lookUp.line) });
        }
      }
      for (const { name, line, optional } of source.inspection.includes) {
        const found = findTemplate(templates, name, source.start.file);
        if (found !== undefined && !sources.has(`templates/${found}`)) {
          sources.set(`templates/${found}`, this.fileSource(found));
        } else if (found === undefined && !optional) {
          const nearest = nearestName(name, templates.keys());
          const fix = nearest === undefined ? '' : ` Did you mean ${quote(nearest)}?`;
          report(line, `There is no file ${quote(name)} under templates/.${fix}`);
        }
      }
    }
    const all = [...sources.values()];
    return { problems, sources: all, ...readsOf(all) };
  }
}

function readsOf(sources: Source[]): Pick<Findings, 'reads' | 'guarded'> {
  const bound = new Set(sources.flatMap(({ inspection }) => inspection.binds));
  const guarded = sources.flatMap(({ inspection }) => inspection.reads.filter((r) => r.guarded).map((r) => r.name));
  const skipped = new Set([...bound, ...guarded]);
  const hasBranches = sources.some(({ text }) => branching.test(text));
  const reads = sources.flatMap((source) =>
    [...source.inspection.reads, ...source.inspection.lookUps.map(({ kind, line }) => ({ name: kind, path: [], line }))]
      .filter(({ name }) => !skipped.has(name))
      .map(({ name, path, line }) => ({ name, path, place: placeIn(source, line), mayBeSkipped: hasBranches })),
  );
  return { reads, guarded };
}
