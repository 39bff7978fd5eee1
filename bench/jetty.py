"""Jetty serving a servlet that asks an H2 server, all in one JVM, and clients that load it over loopback."""

import http.client
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import toolbox
import workloads
from java_tools import java_home
from measure import WORK, Command, measure

CLIENTS = 8

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rootward</groupId><artifactId>bench</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.eclipse.jetty.ee10</groupId><artifactId>jetty-ee10-servlet</artifactId>
      <version>12.0.16</version>
    </dependency>
    <dependency>
      <groupId>com.h2database</groupId><artifactId>h2</artifactId><version>2.3.232</version>
    </dependency>
  </dependencies>
</project>
"""

# H2 is asked through a socket, so that a request waits as it would for a real database.
PROGRAM = """import jakarta.servlet.http.*;
import java.sql.*;
import java.util.concurrent.Executors;
import org.eclipse.jetty.ee10.servlet.*;
import org.eclipse.jetty.server.*;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.h2.jdbcx.JdbcConnectionPool;

public class Shop extends HttpServlet {
  static JdbcConnectionPool database;

  protected void doGet(HttpServletRequest request, HttpServletResponse response) throws java.io.IOException {
    int customer = Integer.parseInt(request.getParameter("customer"));
    try (Connection connection = database.getConnection();
         PreparedStatement buy = connection.prepareStatement(
             "update sale set price = price + 1 where id = ?");
         PreparedStatement list = connection.prepareStatement(
             "select item, count(*), sum(price) from sale where customer = ? group by item order by 3")) {
      buy.setInt(1, customer);
      buy.executeUpdate();
      list.setInt(1, customer);
      for (ResultSet rows = list.executeQuery(); rows.next();)
        response.getWriter().printf("%s %d %d%n", rows.getString(1), rows.getInt(2), rows.getLong(3));
    } catch (SQLException error) {
      throw new java.io.IOException(error);
    }
  }

  public static void main(String[] arguments) throws Exception {
    System.setProperty("h2.bindAddress", "127.0.0.1");
    Connection owner = DriverManager.getConnection("jdbc:h2:mem:shop;DB_CLOSE_DELAY=-1");
    try (Statement setup = owner.createStatement()) {
      setup.execute("create table sale(id int primary key, customer int, item varchar, price int) as "
                    + "select x, mod(x, 100), 'item ' || mod(x, 37), mod(x, 91) from system_range(1, 10000)");
      setup.execute("create index on sale(customer)");
    }
    int port = org.h2.tools.Server.createTcpServer("-tcpPort", "0").start().getPort();
    database = JdbcConnectionPool.create("jdbc:h2:tcp://127.0.0.1:" + port + "/mem:shop", "", "");

    QueuedThreadPool threads = new QueuedThreadPool();
    if (arguments[0].equals("virtual"))
      threads.setVirtualThreadsExecutor(Executors.newVirtualThreadPerTaskExecutor());
    Server server = new Server(threads);
    ServerConnector connector = new ServerConnector(server);
    connector.setHost("127.0.0.1");
    server.addConnector(connector);
    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new Shop()), "/");
    server.setHandler(context);
    server.start();
    System.out.println("port " + connector.getLocalPort());
    System.in.read();
    System.exit(0);
  }
}
"""


def fetch_jars(folder: Path) -> None:
    folder.mkdir()
    (folder / "pom.xml").write_text(POM)
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
    subprocess.run(["mvn", "-q", "-B", goal, f"-DoutputDirectory={folder}"], cwd=folder, check=True)


def class_path() -> str:
    return f"{toolbox.cached('jetty-h2', fetch_jars)}/*:{WORK / 'jetty'}"


def build() -> None:
    measure([java_home(21) / "bin/javac", "-cp", class_path(), workloads.source("jetty/Shop.java", PROGRAM)])


def ask_until(port: int, end: float, customer: int) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    while time.monotonic() < end:
        customer = (customer + CLIENTS) % 100
        connection.request("GET", f"/?customer={customer}")
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            raise RuntimeError(f"Jetty answered {response.status}")
    connection.close()


def serve(profiler: Command, version: int, threads: str, *flags: str, seconds: float = 15) -> None:
    """Runs the server from its start under `profiler`. `threads` is "platform" or "virtual"."""
    command = [*profiler, java_home(version) / "bin/java", *flags, "-cp", class_path(), "Shop", threads]
    with subprocess.Popen([str(word) for word in command], cwd=WORK, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        port = next(int(line.split()[1]) for line in server.stdout or () if line.startswith("port "))
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(lambda first: ask_until(port, end, first), range(CLIENTS)))
        server.communicate()
