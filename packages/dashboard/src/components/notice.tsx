import type { ComponentChildren, VNode } from 'preact';
import { lookOf, Mark } from './status.tsx';

export function Notice({ status, children }: { status: string; children: ComponentChildren }): VNode {
  return (
    <div class="notice" data-look={lookOf(status)} role={lookOf(status) === 'failed' ? 'alert' : 'status'}>
      <Mark of={status} />
      <div>{children}</div>
    </div>
  );
}
