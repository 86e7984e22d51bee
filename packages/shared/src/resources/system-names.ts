// What a resource's name means on a machine. Claims and providers must agree on it, so the agent imports this too.

const unitSuffix = /\.(service|socket|timer|path|target|mount|automount|swap|slice)$/;

export const unitName = (name: string): string => (unitSuffix.test(name) ? name : `${name}.service`);

/** As `getty@.service`, which has no instance. */
export const isTemplateUnit = (unit: string): boolean => /@\.[a-z]+$/.test(unit);

export const unitPath = (unit: string): string => `/etc/systemd/system/${unit}`;

/** The key's path under /proc/sys. As in sysctl.d(5), dots and slashes swap roles if the first separator is a dot. */
export function sysctlPath(key: string): string {
  return /^[^./]*\//.test(key) ? key : key.replace(/[./]/g, (separator) => (separator === '.' ? '/' : '.'));
}

/** The kernel prints tabs where a site has spaces. */
export const sysctlValue = (text: string): string => text.trim().split(/\s+/).join(' ');

/** Sorted, and without what a later option overrides, so that lists with one meaning are equal. */
export function mountOptions(text = ''): string[] {
  const bySetting = new Map<string, string>();
  for (const option of text.match(/(?:"[^"]*"|[^,])+/g) ?? []) {
    bySetting.set(option === 'ro' ? 'rw' : option.replace(/^no(?=(suid|dev|exec|auto|atime|diratime)$)/, ''), option);
  }
  return [...bySetting.values()].filter((option) => option !== 'defaults').sort();
}

/** apt skips a file whose name has any other character. */
function repositoryStem(label: string): string {
  return label.replace(/^\.|[^A-Za-z0-9_.-]/g, (character) => `_${character.charCodeAt(0).toString(16)}`);
}

export function repositoryPaths(label: string): { sources: string; key: string } {
  const stem = repositoryStem(label);
  return { sources: `/etc/apt/sources.list.d/${stem}.sources`, key: `/etc/apt/keyrings/trueup-${stem}.asc` };
}
