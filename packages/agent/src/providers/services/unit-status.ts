import { readFileSync } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { isTemplateUnit } from '@trueup/shared/resources/system-names';
import { inChunks } from '../../host/paced.ts';
import { runTool, type ToolContext, toolOutput } from '../common/run-tool.ts';

const properties = [
  'Id',
  'Names',
  'LoadState',
  'ActiveState',
  'SubState',
  'UnitFileState',
  'FragmentPath',
  'SourcePath',
  'DropInPaths',
  'EnvironmentFiles',
  'NeedDaemonReload',
  'InvocationID',
  'Job',
  'Type',
  'RemainAfterExit',
  'Result',
  'RequiredBy',
  'BoundBy',
  'ConsistsOf',
  'PropagatesStopTo',
  'Conflicts',
  'ConflictedBy',
  'Triggers',
  'TriggeredBy',
] as const;

/**
 * As `systemctl show` names them. `Id` is the unit's own name, where an alias was asked for. `EnvironmentFiles` has
 * a line for each file. A property that this systemd lacks is empty.
 */
export type UnitStatus = Record<(typeof properties)[number], string>;

export const isRunning = ({ ActiveState }: UnitStatus): boolean => /^(active|reloading|refreshing)$/.test(ActiveState);
export const isStopped = ({ ActiveState }: UnitStatus): boolean => /^(inactive|failed)$/.test(ActiveState);
export const isSocket = ({ Id }: UnitStatus): boolean => Id.endsWith('.socket');
export const endsByItself = (unit: UnitStatus): boolean => unit.Type === 'oneshot' && unit.RemainAfterExit !== 'yes';

/** What ssh.service and ssh.socket have in common. */
export const stemOf = (unit: string): string => unit.slice(0, unit.lastIndexOf('.'));

/** A newer `systemctl show` puts a name in quotes if it has a backslash, and doubles that. */
export const namesIn = (...lists: string[]): string[] =>
  (lists.join(' ').match(/\S+/g) ?? []).map((name) =>
    name.startsWith('"') ? name.slice(1, -1).replace(/\\(.)/g, '$1') : name,
  );

export function parseUnits(shown: string): UnitStatus[] {
  return shown
    .trim()
    .split('\n\n')
    .map((block) => {
      const given = new Map<string, string>();
      for (const [, name = '', value = ''] of block.matchAll(/^(\w+)=(.*)$/gm)) {
        given.set(name, name === 'EnvironmentFiles' && given.has(name) ? `${given.get(name)}\n${value}` : value);
      }
      return Object.fromEntries(properties.map((name) => [name, given.get(name) ?? ''])) as UnitStatus;
    });
}

export const missingUnit = (id: string): UnitStatus =>
  parseUnits(`Id=${id}\nLoadState=not-found\nActiveState=inactive`)[0] as UnitStatus;

/** systemd shows no template, so an instance that nobody runs stands in for it. */
const standIn = '@trueup-stand-in.';

export async function showUnits(context: ToolContext, units: string[]): Promise<UnitStatus[]> {
  const statuses: UnitStatus[] = [];
  for (const chunk of inChunks(units, limits.namesPerTool)) {
    const names = chunk.map((unit) => (isTemplateUnit(unit) ? unit.replace('@.', standIn) : unit));
    const shown = await toolOutput(context, [
      'systemctl',
      'show',
      `--property=${properties.join(',')}`,
      '--',
      ...names,
    ]);
    const parsed = parseUnits(shown);
    // They are matched by position, so with one missing, a change would go to the wrong unit.
    if (parsed.length !== names.length) {
      throw new TrueupError('tool-failed', `systemctl showed ${parsed.length} units for ${names.length} names.`);
    }
    statuses.push(...parsed.map((status) => ({ ...status, Id: status.Id.replace(standIn, '@.') })));
  }
  return statuses;
}

async function askEnablement(context: ToolContext, units: UnitStatus[]): Promise<void> {
  const { stdout } = await runTool(context, ['systemctl', 'is-enabled', '--', ...units.map(({ Id }) => Id)]);
  const words = stdout.trim().split('\n');
  if (words.length !== units.length) return;
  for (const [index, unit] of units.entries()) unit.UnitFileState = words[index] || unit.UnitFileState;
}

/** `show` gives the `UnitFileState` of the last daemon-reload, and none for an init script. This asks the disk. */
export async function refreshEnablement(context: ToolContext, units: UnitStatus[]): Promise<void> {
  const onDisk = units.filter((unit) => unit.LoadState === 'loaded' && unit.FragmentPath !== '');
  const isScript = (unit: UnitStatus): boolean => unit.SourcePath.includes('/init.d/');
  const native = onDisk.filter((unit) => !isScript(unit));
  // The answers for init scripts come out of order, so each is asked alone.
  const questions = [...inChunks(native, limits.namesPerTool), ...inChunks(onDisk.filter(isScript), 1)];
  for (const some of questions) await askEnablement(context, some);
  for (const unit of onDisk.filter(({ Id }) => isTemplateUnit(Id))) {
    if (!/^\s*DefaultInstance\s*=\s*\S/m.test(readFileSync(unit.FragmentPath, 'utf8'))) unit.UnitFileState = 'static';
  }
}

export function systemctl(context: ToolContext, verb: string, units: string[] = []): Promise<string> {
  return toolOutput(context, ['systemctl', '--no-ask-password', ...verb.split(' '), '--', ...units]);
}
