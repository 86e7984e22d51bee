import type { taskRoutes } from '@trueup/shared/api/tasks';
import type { Reads } from '../store/store.ts';
import { listTasks } from '../tasks/find-task.ts';
import type { Handlers } from './call.ts';

export const taskHandlers = ({
  store,
}: {
  store: Reads<'namespaces' | 'revisions'>;
}): Handlers<keyof typeof taskRoutes> => ({
  'GET /namespaces/:namespace/tasks': ({ params, caller }) => listTasks(store, params.namespace, caller.tasks),
});
