// What callers hand to the order methods is checked alike by a registry and by the remote client.
import type { Limits } from './limits.js';
import { checkName } from './names.js';
import { checkNumber, checkOptions, invalidOption } from './options.js';
import {
  type InventoryOptions,
  type OrderRequest,
  orderStates,
  type OrderTask,
  type RebindOptions,
  toStored,
} from './order.js';

export const checkOrderId = (id: unknown): string => checkName("An order's id", id, 'order');

function checkText(subject: string, text: unknown): string {
  if (typeof text === 'string' && text !== '' && text.length <= 1024 && !text.includes('\0')) return text;
  throw invalidOption(`${subject} must be a string of 1 to 1,024 characters.`, 'order');
}

export function checkRequest(
  request: OrderRequest,
  limits: Pick<Limits, 'orderBytes' | 'jsonDepth'>,
): OrderTask {
  const known = ['id', 'module', 'export', 'args', 'target', 'isolation', 'workspace'];
  checkOptions('dispatch', request, known, 'order');
  const { id, args = [], target, workspace, isolation = workspace ? 'process' : 'none' } = request;
  if (id !== undefined) checkOrderId(id);
  if (!Array.isArray(args)) throw invalidOption("An order's args must be a list.", 'order');
  if (isolation !== 'none' && isolation !== 'process') {
    throw invalidOption("isolation must be 'none' or 'process'.", 'order');
  }
  if (workspace !== undefined) {
    checkOptions('workspace', workspace, ['repo', 'base'], 'order');
    if (isolation === 'none') throw invalidOption("A workspace needs isolation: 'process'.", 'order');
  }
  const room = { bytes: limits.orderBytes, depth: limits.jsonDepth };
  return {
    module: checkText("An order's module", request.module),
    export: checkText("An order's export", request.export),
    args: toStored(args, 'The list of arguments', room, 'invalid-option') as unknown[],
    target: target === undefined ? null : checkName('target', target, 'order'),
    isolation,
    workspace: workspace
      ? {
          repo: checkText('workspace.repo', workspace.repo),
          base: checkText('workspace.base', workspace.base ?? 'HEAD'),
        }
      : null,
  };
}

/** Checks the options of an order method whose only option is a duration. */
export function checkTime<Name extends string>(
  method: string,
  options: { [Key in Name]?: number | undefined },
  name: Name,
): number | undefined {
  checkOptions(method, options, [name], 'order');
  return options[name] === undefined ? undefined : checkNumber(name, options[name], 0, 'order');
}

export function checkInventory(options: InventoryOptions): InventoryOptions {
  checkOptions('inventory', options, ['state'], 'order');
  if (options.state === undefined || orderStates.includes(options.state)) return options;
  throw invalidOption(`state must be one of ${orderStates.join(', ')}.`, 'order');
}

export function checkRebind(options: RebindOptions): RebindOptions {
  checkOptions('rebind', options, ['target'], 'order');
  if (options.target !== undefined) checkName('target', options.target, 'order');
  return options;
}
