import { handOver } from 'rootswap/spool';

export const render = (dir, pages, order) => handOver(order, { dir, task: { pages } });
