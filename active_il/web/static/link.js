// The connection. An answer is kept, across reloads too, and sent again until the run confirms
// it. It names its question, so the run takes it once at most.

const STORED = `unconfirmed ${location.pathname}`;

export class Link {
  connected = false;
  unconfirmed = [];
  #socket;
  #resent = new Set();

  constructor({ onView, onChange, onRefusal }) {
    Object.assign(this, { onView, onChange, onRefusal });
    try {
      this.unconfirmed = JSON.parse(sessionStorage.getItem(STORED)) ?? [];
    } catch {} // a notebook's frame may have no storage
    this.#connect();
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  answer(id, action) {
    const message = { type: "answer", id, action };
    this.#keep([...this.unconfirmed, message]);
    this.send(message);
  }

  #keep(messages) {
    this.unconfirmed = messages;
    try {
      sessionStorage.setItem(STORED, JSON.stringify(messages));
    } catch {}
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(new URL("socket", location.href.replace("http", "ws"))));
    let drawing = Promise.resolve();
    socket.onopen = () => {
      this.#resent = new Set(this.unconfirmed.map(({ id }) => id));
      this.unconfirmed.forEach((message) => this.send(message));
    };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      drawing = drawing.then(() => this.#receive(socket, message)).catch(reportError);
    };
    socket.onclose = async () => {
      await drawing;
      this.connected = false;
      this.onChange();
      this.#reconnect();
    };
  }

  // Browsers delay a WebSocket more after each failure, so a plain request does the knocking.
  async #reconnect(delay = 200) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    const reply = await fetch("icon.svg").catch(() => null);
    if (reply?.ok) this.#connect();
    else this.#reconnect(Math.min(1.5 * delay, 2000));
  }

  async #receive(socket, message) {
    if (message.receipt) {
      const { id, taken } = message.receipt;
      this.#keep(this.unconfirmed.filter((answer) => answer.id !== id));
      if (!taken && !this.#resent.has(id)) this.onRefusal();
      return;
    }
    this.connected = true;
    try {
      await this.onView(message);
    } finally {
      if (socket.readyState === WebSocket.OPEN) socket.send("drawn");
    }
  }
}
