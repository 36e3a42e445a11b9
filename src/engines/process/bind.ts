import net from 'node:net';
import type { Binding, Handle } from './messages.js';

type CreateHandle = (
  address: string,
  port: number,
  type: number,
  fd: undefined,
  flags: number,
) => Handle | number;

/**
 * Binds a socket without accepting on it, as `cluster` does; `net.Server` cannot. A number is the errno.
 */
export function bind({ address, port, addressType, flags }: Omit<Binding, 'probe'>): Handle | number {
  const create = (net as unknown as { _createServerHandle: CreateHandle })._createServerHandle;
  const handle = create(address ?? '', port, addressType, undefined, flags);
  if (typeof handle === 'number') return handle;
  // libuv keeps EADDRINUSE back until the socket is next used.
  const errno = handle.getsockname?.({});
  if (errno) handle.close();
  return errno || handle;
}

export function addressOf(handle: Handle): net.AddressInfo {
  const address = {} as net.AddressInfo;
  handle.getsockname?.(address);
  return address;
}
