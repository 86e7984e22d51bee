// The table that dnf shows before it asks. Neither dnf 4 nor dnf 5 has a form of it that is meant for programs.
import { withoutZeroEpoch } from '../../host/updates/dnf-updates.ts';

export interface DnfRow {
  name: string;
  architecture: string;
  version: string;
  isRemoval: boolean;
  /** The other packages whose place it takes. */
  replaces: { name: string; version: string }[];
}

/** Whatever dnf.conf says, dnf shows the table and why a name matched nothing, with no colours. */
export const showingTable = ['--setopt=color=never', '--setopt=debuglevel=2'];

/** Answering "no" is a failure to dnf, so its exit status doesn't tell whether it found a transaction. */
export const hasTable = (stdout: string): boolean => /^Transaction Summary/m.test(stdout);

const bringing =
  /^(Installing( (weak )?dependencies| group(\/module)? packages)?|Upgrading|Downgrading|Reinstalling):$/;
const removing = /^Removing( dependent packages| unused dependencies)?:$/;

/** dnf 4 writes `NAME.ARCHITECTURE VERSION`, and dnf 5 `NAME ARCHITECTURE VERSION …`. */
function replacedIn(text: string): DnfRow['replaces'][number] {
  const [first = '', second = '', third] = text.trim().split(/\s+/);
  return third === undefined
    ? { name: first.replace(/\.\w+$/, ''), version: withoutZeroEpoch(second) }
    : { name: first, version: withoutZeroEpoch(third) };
}

/** A row is ` NAME ARCHITECTURE VERSION …`, and dnf 4 breaks a long one. Lines that start with `replacing` may follow. */
export function parseDnfRows(table: string): DnfRow[] {
  const rows: DnfRow[] = [];
  let heading = '';
  for (const row of table.split(/\n(?! {2})/)) {
    if (/^\S/.test(row)) heading = row.trim();
    const [own = '', ...replacements] = row.split(/\n +replacing +/);
    const [, name = '', architecture = '', version] = /^ (\S+)\s+(\S+)\s+(\S+)/.exec(own) ?? [];
    const isRemoval = removing.test(heading);
    if (version === undefined || !(isRemoval || bringing.test(heading))) continue;
    // To dnf 5, an upgrade replaces the package's own earlier version.
    const replaces = replacements.map(replacedIn).filter((old) => old.name !== name);
    rows.push({ name, architecture, version: withoutZeroEpoch(version), isRemoval, replaces });
  }
  return rows;
}
