import { type Finding, failed, ok, warning } from '@trueup/shared/doctor/findings';
import { builtInProviders } from '../providers/built-in.ts';
import type { Tool } from '../providers/provider.ts';

/** What the agent needs, whatever its catalog has. docs/platforms.md has every program. */
const ownTools: Tool[] = [
  { programs: ['flock'], packages: 'util-linux' },
  { programs: ['cp', 'gnucp'], packages: 'coreutils' },
  { programs: ['sync'], packages: 'coreutils' },
];

/** `typesInUse` are those of the host's catalog, if that is known. A tool that nothing here needs is not missed. */
export function judgeTools(typesInUse: string[] | undefined, isInstalled: (program: string) => boolean): Finding[] {
  const inUse = builtInProviders.filter(({ type }) => typesInUse?.includes(type));
  const needed = new Set([...ownTools, ...inUse.flatMap(({ tools }) => tools)]);
  const missing = [...needed].flatMap((tool) => {
    const { programs, packages, onlyFor } = tool;
    if (programs.some(isInstalled)) return [];
    const users = inUse.filter(({ tools }) => tools.includes(tool)).map(({ type }) => type);
    const needer = onlyFor ?? (users.length > 0 ? `the catalog's ${users.join(' and ')} resources` : 'the agent');
    const message = `There is no ${programs.join(' or ')}, which is needed for ${needer}.`;
    return (onlyFor ? warning : failed)('tools', message, `Install the package ${packages}.`);
  });
  if (missing.length > 0) return missing;
  return typesInUse
    ? [ok('tools', 'All that the agent and its catalog need are installed.')]
    : [ok('tools', 'All that the agent itself needs are installed. No running agent has said what its catalog needs.')];
}
