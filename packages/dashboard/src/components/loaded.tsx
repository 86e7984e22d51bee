import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { QueryResult } from '../api/client.ts';
import { SessionContext } from '../api/session.ts';
import { Notice } from './notice.tsx';

interface Props<Data> {
  answer: QueryResult<Data>;
  children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ answer: { data, error }, children }: Props<Data>): VNode {
  // While the server is unreachable, one notice says so for the whole page, and panels don't repeat it.
  const isReportedElsewhere = useContext(SessionContext)?.live.lostSince.value !== undefined && data !== undefined;
  return (
    <>
      {error !== undefined && !isReportedElsewhere && <Notice status="failed">{error}</Notice>}
      {data !== undefined && children(data)}
      {data === undefined && error === undefined && <p class="empty loading">Loading…</p>}
    </>
  );
}
