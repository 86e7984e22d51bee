import { TrueupError } from '@trueup/shared/errors';

export interface PageRequest {
  cursor?: string;
  limit?: number;
}

export const pageSize = ({ limit = 1000 }: PageRequest): number => limit;

/** `rows` were read with a limit of one more than the page's size, which shows whether another follows. */
export function pageOf<Row>(
  rows: Row[],
  request: PageRequest,
  cursorOf: (row: Row) => string | number,
): { rows: Row[]; nextCursor?: string } {
  const page = rows.slice(0, pageSize(request));
  const last = page.at(-1);
  return {
    rows: page,
    nextCursor: last !== undefined && rows.length > page.length ? String(cursorOf(last)) : undefined,
  };
}

/** `read` gives as many rows as it is asked for, from the page's start on. */
export async function readPage<Row>(
  request: PageRequest,
  read: (limit: number) => Promise<Row[]>,
  cursorOf: (row: Row) => string | number,
): Promise<{ rows: Row[]; nextCursor?: string }> {
  return pageOf(await read(pageSize(request) + 1), request, cursorOf);
}

/** For a list that is read newest first: the id below which the page starts. */
export const pageStart = ({ cursor }: PageRequest): number => numberIn(cursor) ?? Number.MAX_SAFE_INTEGER;

export function numberIn(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (!/^\d{1,15}$/.test(text)) throw new TrueupError('invalid-request', `${JSON.stringify(text)} is not a number.`);
  return Number(text);
}
