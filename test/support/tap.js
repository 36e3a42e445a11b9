import { websocketDial } from '../../src/protocol/websocket.ts';

const typeOf = (frame) => /^\{"type":"([\w.-]+)"/.exec(Buffer.from(frame).toString('latin1', 9, 60))?.[1];

/**
 * A real WebSocket that a test can disturb. Pass `tap.dial` to `connect`. Messages whose type is in `tap.lose`
 * vanish, in either direction; one in `tap.cutAt` takes the connection with it and leaves it `down`.
 */
export function tap() {
  const dial = websocketDial();
  let cut = () => {};
  const self = {
    lose: new Set(),
    cutAt: new Set(),
    down: false,
    /** The type and size of each message, whether or not it got through. */
    seen: [],
    cut() {
      self.down = true;
      cut();
    },
    async dial(address, signal) {
      if (self.down) throw new Error('the link is down');
      const socket = await dial(address, signal);
      const passes = (frame) => {
        const type = typeOf(frame);
        self.seen.push({ type, bytes: frame.length });
        if (self.cutAt.delete(type)) self.cut();
        return !self.down && !self.lose.has(type);
      };
      return {
        bufferedBytes: 0,
        send: (frame) => passes(frame) && socket.send(frame),
        close: () => socket.close(),
        listen(listener) {
          cut = () => (socket.close(), listener.close('cut'));
          socket.listen({ frame: (frame) => passes(frame) && listener.frame(frame), close: listener.close });
        },
      };
    },
  };
  return self;
}
