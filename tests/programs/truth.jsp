<%-- Prints what Tomcat says of its first connector. With ?hold it keeps its thread until ?release. --%>
<%@ page session="false" contentType="text/plain" trimDirectiveWhitespaces="true" %>
<%@ page import="java.lang.management.ManagementFactory, java.util.concurrent.CountDownLatch" %>
<%@ page import="javax.management.MBeanServer, javax.management.ObjectName" %>
<%@ page import="org.apache.catalina.Engine, org.apache.catalina.connector.Connector" %>
<%@ page import="org.apache.tomcat.util.threads.ThreadPoolExecutor" %>
<%! static final CountDownLatch released = new CountDownLatch(1); %>
<%
if (request.getParameter("hold") != null) released.await();
if (request.getParameter("release") != null) released.countDown();

MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
Engine engine = (Engine) beans.getAttribute(new ObjectName("Catalina:type=Engine"), "managedResource");
Connector first = engine.getService().findConnectors()[0];
ObjectName pool = new ObjectName("Catalina:type=ThreadPool,name=\"http-nio-127.0.0.1-" + first.getPort() + "\"");
for (String name : "connectionCount maxConnections currentThreadCount currentThreadsBusy maxThreads".split(" ")) {
    out.println(name + " " + beans.getAttribute(pool, name));
}
// No MBean has the queue of a connector's own pool.
out.println("queueSize " + ((ThreadPoolExecutor) first.getProtocolHandler().getExecutor()).getQueue().size());
%>
